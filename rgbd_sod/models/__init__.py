"""One file for each architecture. Constructors take a timm network and touch no file or network."""
