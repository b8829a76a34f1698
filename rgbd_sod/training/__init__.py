"""Losses, recipes, low-rank adapters and the training loop."""
