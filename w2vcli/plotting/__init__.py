"""Pictures of words and of training."""
