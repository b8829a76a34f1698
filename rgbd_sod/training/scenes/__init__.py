"""The robust mix: samples that a recipe makes up, a batch at a time, on the training device."""

from .mix import robust_mix

__all__ = ["robust_mix"]
