"""Graphs: read the edges, and yield random walks as records (DeepWalk and node2vec)."""
