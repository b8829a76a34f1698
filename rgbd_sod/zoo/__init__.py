"""The registry, weight records, and loading and saving models."""
