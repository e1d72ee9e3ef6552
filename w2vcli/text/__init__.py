"""Tokenising and normalising, the same for corpora and queries."""

from w2vcli.text.config import TokenizerConfig

__all__ = ["TokenizerConfig"]
