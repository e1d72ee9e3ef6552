"""A model as values in memory: vocabulary, weights, settings and provenance."""
