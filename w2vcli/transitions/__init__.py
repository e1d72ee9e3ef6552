"""Directed transitions between items: counting, pruning, and the next-item score that combines them with vectors."""
