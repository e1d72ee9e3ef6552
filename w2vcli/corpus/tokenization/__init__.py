"""Tokenize record batches into token blocks, on several threads."""
