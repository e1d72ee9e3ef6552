"""The options of `vocab` and `train`. `table` declares them; the command line, Python and the docs follow from it."""
