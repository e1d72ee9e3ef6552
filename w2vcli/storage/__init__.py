"""The model directory: how a model is written, checked, migrated and read."""
