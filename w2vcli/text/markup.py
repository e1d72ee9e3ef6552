"""Remove HTML tags and URLs from raw prose, and decode its character entities. No pattern spans lines."""

import re
from collections.abc import Callable
from functools import cache

_URL_MARKERS = "://", "www."
_INLINE_ELEMENTS = frozenset(["b", "em", "i", "strong", "u", "wbr"])
"""Their tags may occur inside a word."""
_HTML_ELEMENTS = _INLINE_ELEMENTS | frozenset(
    "a blockquote body br center dd div dl dt font h1 h2 h3 h4 h5 h6 head hr html img li ol p pre small span sub sup "  # noqa: SIM905
    "table tbody td th thead tr ul".split()
)
"""Their opening tags need no closing tag to be recognised. Other names may be placeholders, as in `<unk>`."""
_TRAILING_PUNCTUATION = ".,;:!?"

_ENTITY = r"&(?:amp;)*(?:(#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6}|[A-Za-z][A-Za-z0-9]{1,30});|nbsp)"
# The first attribute must have a value, so that `a<b and c>d` is not a tag.
_TAG = (
    r"<(?:(?i:(?P<raw>script|style)\b[^<>\n]*>(?:[^<\n]|<(?!/?(?P=raw)))*+</(?P=raw)>)"
    r"|!--(?:[^<\n-]|-(?!->)|<(?!!--))*+-->|!\[CDATA\[|(?:![A-Za-z]|\?[a-z])[^<>\n]*>"
    r"|(?P<closing>/)?(?P<name>[A-Za-z][A-Za-z0-9:_-]*+)"
    r"""(?P<attributes>[ \t]+[A-Za-z][\w:.-]*+ ?=(?:"[^"<\n]*"|[^<>\n])*+|[ \t]*/)?>)"""
)
# A URL ends at the first CJK character or full-width sign, since Chinese text follows it without a space.
_URL_BODY = r"[!#-&*-;=?-Z^_a-z|~\u00c0-\u06ff]"
_URL = (
    r"(?:(?i:https?|ftps?)://|(?<![A-Za-z0-9])www\.(?=[A-Za-z0-9-]++\.[A-Za-z]))"
    rf"(?:{_URL_BODY}|\({_URL_BODY}*+\))*(?<![.,;:!?])"
)


def strip_markup(text: str, is_kept: Callable[[str], bool] = lambda markup: False) -> str:
    """Return `text` with entities decoded, and without the tags and URLs for which `is_kept` is false.

    The number of lines does not change.
    """
    if "&" in text:
        text = re.sub(_ENTITY, _decode_entity, text)
    if "<" in text:
        text = strip_tags(text, is_kept)
    if any(marker in text for marker in _URL_MARKERS):
        text = re.sub(_URL, lambda match: match[0] if is_kept(match[0]) else _get_separator(match), text)
    return text


def strip_markup_bytes(data: bytes, strip: Callable[[str], str] = strip_markup) -> bytes:
    """Apply `strip` to UTF-8 `data`. Only the lines that may contain markup are decoded."""
    import numpy as np

    # Wherever `://` or `www` starts, it covers an aligned pair of bytes. This is faster than `bytes.find`.
    pairs = np.frombuffer(data, "<u2", len(data) // 2)
    is_candidate = np.zeros(len(pairs), bool)
    for pair in b":/", b"//", b"ww":
        is_candidate |= pairs == int.from_bytes(pair, "little")
    codes = np.frombuffer(data, np.uint8)
    sign_offsets = (np.flatnonzero(codes == sign) for sign in b"<&" if sign in data)
    if not len(offsets := np.concatenate([2 * np.flatnonzero(is_candidate), *sign_offsets])):
        return data
    line_starts = np.concatenate([[0], np.flatnonzero(codes == ord("\n")) + 1, [len(data)]])
    line_indices = np.unique(np.searchsorted(line_starts, offsets, "right") - 1)
    spans = list(zip(line_starts[line_indices].tolist(), line_starts[line_indices + 1].tolist(), strict=True))
    text = b"".join([data[start:end] for start, end in spans]).decode(errors="surrogateescape")
    if (stripped := strip(text)) == text:
        return data
    parts, previous_end = [], 0
    for (start, end), line in zip(spans, stripped.encode(errors="surrogateescape").split(b"\n"), strict=False):
        parts += [data[previous_end:start], line]
        previous_end = end - (data[end - 1] == ord("\n"))
    return b"".join([*parts, data[previous_end:]])


def strip_tags(text: str, is_kept: Callable[[str], bool]) -> str:
    """Return `text` without the tags, comments and scripts for which `is_kept` is false."""

    @cache
    def find_closed_elements(line: str) -> set[str]:
        return set(re.findall(r"</([\w:-]+)>", line))

    def replace_tag(match: re.Match[str]) -> str:
        name = match["name"] or ""
        is_bare = name and not (match["closing"] or match["attributes"])
        if is_kept(match[0]):
            return match[0]
        if is_bare and name.lower() not in _HTML_ELEMENTS and name not in find_closed_elements(match.string):
            return match[0]
        return "" if name.lower() in _INLINE_ELEMENTS else _get_separator(match)

    substitute = re.compile(_TAG).sub
    lines = (substitute(replace_tag, line) if "<" in line else line for line in text.split("\n"))
    return "\n".join(lines).replace("]]>", " ") if "<![CDATA[" in text else "\n".join(lines)


def _get_separator(match: re.Match[str]) -> str:
    """Return the replacement for `match`: a space, unless that would detach the punctuation that ends a clause."""
    following = match.string[match.end() : match.end() + 2]
    return "" if following and following[0] in _TRAILING_PUNCTUATION and not following[1:].strip() else " "


def _decode_entity(match: re.Match[str]) -> str:
    from html import entities, unescape

    name = match[1] or "nbsp"
    character = unescape(f"&{name};") if name.startswith("#") else entities.html5.get(f"{name};")
    if character is None:  # as in `R&D;`
        return re.sub("^&(?:amp;)+", "&", match[0])
    return character if character.strip() else " "
