"""Read files, directories, databases and Python values as batches of records."""


class Location(str):
    """A path, a URI, `-` or `env:NAME`, exactly as typed. In a list, a plain string would be read as text."""

    def __fspath__(self) -> str:
        return str(self)
