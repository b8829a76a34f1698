"""The sidecars: the network, its input processing, and the SAM 2 stage."""
