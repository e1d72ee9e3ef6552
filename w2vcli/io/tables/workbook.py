"""Read the sheets of an Excel or OpenDocument workbook as rows of strings."""

import io
import zipfile
from datetime import date, time
from typing import Any, BinaryIO

from w2vcli.errors import W2VError
from w2vcli.io.tables.schema import Row
from w2vcli.messages import Option
from w2vcli.progress import format_bytes

EXTENSIONS = "xlsx", "xlsm", "xlsb", "xls", "ods"
SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MAX_WORKBOOK_BYTES = 2**30  # uncompressed; a workbook is held in memory
_MAX_EXACT_INTEGER = 10**15  # spreadsheets keep 15 significant digits


def read_sheets(stream: BinaryIO, name: str, sheet_name: str | None) -> dict[str, list[Row]]:
    """Return the non-blank rows of the sheet `sheet_name`, or of every visible sheet that has any, by sheet name.

    Raises:
        W2VError: The workbook is corrupt, encrypted or too large, or has no such sheet.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data = io.BytesIO(stream.read(MAX_WORKBOOK_BYTES + 1))
    try:
        entries = zipfile.ZipFile(data).infolist() if zipfile.is_zipfile(data) else []
        if max(data.seek(0, io.SEEK_END), sum(entry.file_size for entry in entries)) > MAX_WORKBOOK_BYTES:
            raise W2VError(f"{name} is over {format_bytes(MAX_WORKBOOK_BYTES)} uncompressed.", "Save it as CSV.")
        data.seek(0)
        with CalamineWorkbook.from_filelike(data) as workbook:
            if sheet_name and sheet_name not in workbook.sheet_names:
                sheets = ", ".join(workbook.sheet_names)
                raise W2VError(f"{name} has no sheet {sheet_name!r}.", t"Pass {Option('sheet')} with one of: {sheets}.")
            visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            return {
                title: rows
                for title in ([sheet_name] if sheet_name else visible)
                if (rows := _read_rows(workbook.get_sheet_by_name(title, load_merged_cells=False)))
            }
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise W2VError(
            f"{name} is damaged, encrypted or not a workbook ({error}).", "Save it again, or as CSV."
        ) from None


def _read_rows(sheet: Any) -> list[Row]:
    first_line_number = sheet.start[0] + 1 if sheet.start else 1
    rows = ([cell if type(cell) is str else _format_cell(cell) for cell in cells] for cells in sheet.to_python())
    return [Row(line_number, cells) for line_number, cells in enumerate(rows, first_line_number) if any(cells)]


def _format_cell(value: Any) -> str:
    """Return `value` as a spreadsheet would write it to CSV, with dates in ISO 8601."""
    if isinstance(value, float | int) and not isinstance(value, bool) and value.is_integer():
        return str(int(value)) if abs(value) < _MAX_EXACT_INTEGER else f"{value:.14E}"
    return value.isoformat() if isinstance(value, date | time) else str(value)
