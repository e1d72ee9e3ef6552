"""Whole-process comparisons with other tools. Run each as `python -m benchmarks.NAME --help`."""
