"""The compiled loop that sums context vectors, and the sizes that it shares with Python."""

CONTEXT_DIM = 64
"""Context vectors keep this many principal components, so that one fits in SIMD registers."""
BUCKET_COUNT = 24
"""The rows of a word's covariance sketch."""
