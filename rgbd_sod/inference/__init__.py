"""From a photo and its depth to a map, objects and cut-outs; engines and export."""
