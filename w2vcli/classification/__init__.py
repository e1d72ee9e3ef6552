"""Text classification: the `Classifier` protocol, and a linear classifier on n-grams and word vectors."""
