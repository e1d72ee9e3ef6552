"""The compiled loops of an imported fastText classifier, and their data layout."""
