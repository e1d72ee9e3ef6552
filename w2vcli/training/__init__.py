"""The one training loop, and the sampling that every engine shares."""
