"""Choices and defaults of the query commands. This module imports nothing, so `--help` can use it."""

VECTOR_CHOICES = ("blend", "input", "output", "sum")
WEIGHTINGS = ("frequency", "none")
ANALOGY_METHODS = ("add", "mul")
EXPORT_FORMATS = ("binary", "text", "glove", "keras", "projector", "parquet", "neighbours")
DEFAULT_EVALUATION_WORD_COUNT = 300_000
PROJECTIONS = ("tsne", "pca")
PERIODS = ("year", "month")
DEFAULT_MAP_POINT_COUNT, MAX_MAP_POINT_COUNT = 5_000, 50_000
