"""Scores for a model or a folder of maps; tables and plots."""
