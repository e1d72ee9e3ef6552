"""Interactive maps of words and records, as self-contained HTML pages."""
