"""Find installed fonts that can draw every character of some labels."""

import os
import re
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from rapidfuzz import process

from w2vcli.errors import W2VError
from w2vcli.messages import Option

_DEFAULT_FAMILY = "DejaVu Sans"
_PREFERRED_FAMILY = re.compile("Sans (CJK )?SC|PingFang SC|Hiragino Sans GB|YaHei|WenQuanYi|SimHei|Heiti")
_COMMON_CJK_CHARACTER = re.compile("[\u4e00-\u9fa5\u3041-\u3093\u30a1-\u30f6\uac00-\ud7a3]")
_UNUSABLE_FAMILY = re.compile("Last ?Resort|Color Emoji|^(cm|STIX)")  # boxes, bitmaps and mathematical symbols


def select_fonts(labels: list[str], font: str | None = None) -> tuple[list[str], list[str]]:
    """Return `labels`, with `<U+XXXX>` for each character that no font has, and the font families that draw them.

    `font` is the primary font. Raises W2VError if no installed font has a common CJK character of `labels`.
    """
    families = [_resolve_family(font) if font else _DEFAULT_FAMILY]
    primary_path = font_manager.findfont(font_manager.FontProperties(family=families))
    missing = _find_missing_glyphs(primary_path, set("".join(labels)))
    for fallback in _list_installed_fonts() if missing else []:
        if missing and (still_missing := _find_missing_glyphs(fallback.fname, missing)) != missing:
            families.append(fallback.name)
            missing = still_missing
    if common_character := _COMMON_CJK_CHARACTER.search("".join(sorted(missing))):
        raise W2VError(
            f"No installed font has '{common_character[0]}'.",
            t"Install Noto Sans CJK (on Debian or Ubuntu, "
            t"`apt install fonts-noto-cjk`; on macOS, `brew install font-noto-sans-cjk`), or name a "
            t"file with {Option('font')}.",
        )
    escapes = {ord(character): f"<U+{ord(character):04X}>" for character in missing}
    return [label.translate(escapes) for label in labels], families


def _resolve_family(font: str) -> str:
    """Return the family name of `font`, which is an installed family or a font file."""
    if os.path.isfile(font):
        try:
            font_manager.fontManager.addfont(font)
            return FT2Font(font).family_name
        except RuntimeError:
            raise W2VError(f"{font} is not a font.", "Name a .ttf, .otf or .ttc file.") from None
    families = {entry.name.casefold(): entry.name for entry in _list_installed_fonts()}
    if font.casefold() not in families:
        close_matches = process.extract(font.casefold(), list(families), limit=3)
        examples = ", ".join(families[name] for name, _, _ in close_matches)
        raise W2VError(f"No font file or installed font is called '{font}'.", f"Try {examples}.")
    return families[font.casefold()]


def _list_installed_fonts() -> list[font_manager.FontEntry]:
    """Return one font per family, simplified Chinese first. Matplotlib's cache lacks newly installed fonts."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    fonts = sorted(manager.ttflist, key=lambda font: (font.style == "normal", font.weight == 400))
    families = {font.name: font for font in fonts if not _UNUSABLE_FAMILY.search(font.name)}
    return [families[name] for name in sorted(families, key=lambda name: (not _PREFERRED_FAMILY.search(name), name))]


def _find_missing_glyphs(path: str, characters: set[str]) -> set[str]:
    try:
        font = FT2Font(path)
    except OSError, RuntimeError:
        return characters
    return {character for character in characters if not font.get_char_index(ord(character))}
