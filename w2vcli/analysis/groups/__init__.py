"""Compare the use of words between groups of records, with one model."""
