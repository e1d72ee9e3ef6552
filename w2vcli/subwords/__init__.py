"""After training: fit vectors of character n-grams to the words' vectors, and blend the two. Attributes likewise."""
