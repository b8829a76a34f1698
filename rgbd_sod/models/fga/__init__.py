"""FGA: the network and its gates."""
