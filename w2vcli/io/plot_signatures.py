"""Recognise the plots and maps that w2v wrote, as opposed to any other PDF, PNG, SVG or HTML.

A plot names `PLOT_CREATOR` in its metadata. Those of release 0.2.0 name Matplotlib, like a user's own figures, and are
told from them by having no date (PDF, SVG) or 144 dpi (PNG), and one of w2v's page sizes.
"""

import re
import struct

from w2vcli.io.signatures import FileSample

PLOT_CREATOR = "w2v"
_CREATOR = rf"(?P<creator>{PLOT_CREATOR}|Matplotlib v[^<()\0]{{1,60}}matplotlib\.org/?)".encode()
_PDF_TAIL_BYTES = 2**20
_PDF_TRAILER = re.compile(rb"trailer\s<< /Size \d+ /Root 1 0 R /Info (\d+) 0 R >>\sstartxref\s\d+\s%%EOF\s*\Z")
_PDF_INFO = rb"\n%b 0 obj\s<< /Creator \(%b\)\s/Producer \(Matplotlib pdf backend [^()]*\) >>"
_PDF_PAGE_SIZE = re.compile(rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+) \]")
_PNG_START = re.compile(
    rb"(?s)\x89PNG.{8}IHDR(?P<size>.{8}).{13}tEXtSoftware\0%b.{8}pHYs(?P<resolution>.{4})" % _CREATOR
)
_PNG_PIXELS_PER_METRE = struct.pack(">I", 5669)  # 144 dpi, or 2 pixels per point
_SVG_START = re.compile(
    rb'<\?xml[^>]*>\s*<!DOCTYPE[^>]*>\s*<svg xmlns:xlink="[^"]*" width="(?P<width>[\d.]+)pt" '
    rb'height="(?P<height>[\d.]+)pt"[^>]*>\s*<metadata>\s*<rdf:RDF[^>]*>\s*<cc:Work>\s*<dc:type[^>]*>\s*'
    rb"<dc:format>[^<]*</dc:format>\s*<dc:creator>\s*<cc:Agent>\s*<dc:title>%b</dc:title>" % _CREATOR
)
_MAP_START = re.compile(rb'<!doctype html>\s*<html lang="en">\s*<head>\s*<meta [^>]*>\s*<meta [^>]*content="w2v map">')


def is_map_page(sample: FileSample) -> bool:
    return bool(_MAP_START.match(sample.data))


def is_pdf_plot(sample: FileSample) -> bool:
    """Only the information dictionary in the last trailer counts: a paper contains those of its figures too."""
    with open(sample.path, "rb") as file:
        file.seek(max(0, sample.path.stat().st_size - _PDF_TAIL_BYTES))
        tail = file.read()
    trailer, page_sizes = _PDF_TRAILER.search(tail), _PDF_PAGE_SIZE.findall(sample.data)
    info = trailer and re.search(_PDF_INFO % (trailer[1], _CREATOR), tail)
    return bool(info and len(page_sizes) == 1 and _is_plot(info["creator"], *map(float, page_sizes[0])))


def is_png_plot(sample: FileSample) -> bool:
    if not (match := _PNG_START.match(sample.data)) or match["resolution"] != _PNG_PIXELS_PER_METRE:
        return False
    width, height = struct.unpack(">II", match["size"])
    return _is_plot(match["creator"], width / 2, height / 2)


def is_svg_plot(sample: FileSample) -> bool:
    match = _SVG_START.match(sample.data)
    return bool(match and _is_plot(match["creator"], float(match["width"]), float(match["height"])))


def _is_plot(creator: bytes, width: float, height: float) -> bool:
    """`width` and `height` are in points. A word plot is 3:2 and at least 384 high, plus the width of any legend."""
    if creator == PLOT_CREATOR.encode():
        return True
    is_loss_plot = height == 288 and 460 <= width <= 461
    legend_width = width - 1.5 * height
    inches = height / 72
    is_scaled = height > 384 and abs(inches - round(inches, 1)) > 1e-4  # users choose round sizes
    return is_loss_plot or ((height == 384 or is_scaled) and (abs(legend_width) <= 1 or 49 <= legend_width <= 400))
