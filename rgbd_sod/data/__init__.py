"""Reading, pairing and augmenting. Only `dataset`, `augment` and `robust_mix` need torch."""
