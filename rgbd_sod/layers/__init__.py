"""Building blocks that know nothing of files or of any one model."""
