"""Analyses that compare models or groups."""
