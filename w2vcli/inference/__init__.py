"""From words and texts to vectors, neighbours and predictions."""
