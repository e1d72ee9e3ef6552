"""The table reader: delimited text and workbooks, from a binary stream to rows or Arrow batches.

Importing this package and reading rows loads neither Arrow nor DuckDB.
"""

from w2vcli.io.tables.header import MissingColumnError
from w2vcli.io.tables.reader import Table, TableFile, read_table
from w2vcli.io.tables.schema import DELIMITERS, NO_DELIMITER, WHITESPACE, Row, TableOptions, TableSchema

__all__ = [
    "DELIMITERS",
    "NO_DELIMITER",
    "WHITESPACE",
    "MissingColumnError",
    "Row",
    "Table",
    "TableFile",
    "TableOptions",
    "TableSchema",
    "read_table",
]
