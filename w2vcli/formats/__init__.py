"""Import and export vector files of other tools."""
