"""RD3D: the network, its 3D layers, and the key names of its authors' checkpoints."""
