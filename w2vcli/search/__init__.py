"""Exact nearest-neighbour search and top-k selection."""
