"""Learning a model from a few example polygons, without torch: `detect --like`."""
