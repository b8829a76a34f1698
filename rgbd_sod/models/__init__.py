"""One folder for each family of networks. Nothing here touches a file or the network."""
