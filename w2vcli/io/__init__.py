"""Input tables and output files."""
