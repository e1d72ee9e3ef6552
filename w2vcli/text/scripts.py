"""Character ranges of the scripts that are written without spaces, and their detection, segmentation and conversion."""

import re
from functools import cache
from typing import Any

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\uff66-\uff9f"
NON_HAN_UNSPACED = f"{KANA}\u0e00-\u0eff\u0f00-\u109f\u1200-\u137f\u1780-\u17ff"
"""Kana, Thai, Lao, Tibetan, Burmese, Ethiopic (which may put a sign between words) and Khmer."""
UNSPACED = f"{HAN}\u3005\u3006{NON_HAN_UNSPACED}"


def segment_with_icu(text: str) -> list[str]:
    """Return `text` split at ICU's word boundaries. Spaces and punctuation are included as segments."""
    from icu4py.breakers import WordBreaker

    return list(WordBreaker(text, ""))


def to_simplified(text: str) -> str:
    """Return `text` in simplified Chinese. OpenCC gets only the Han runs, as it stops at a NUL or a surrogate."""
    parts = re.split(f"([{HAN}][{HAN}\n]*)", text)  # a list of words, one on each line, has few such runs
    if len(parts) > 1:
        parts[1::2] = _load_opencc_converter().convert("\t".join(parts[1::2])).split("\t")
    return "".join(parts)


@cache
def _load_opencc_converter() -> Any:
    from importlib.resources import files

    from opencc import OpenCC

    # OpenCC resolves a bare config name in the working directory first.
    return OpenCC(str(files("opencc") / "clib/share/opencc/t2s.json"))


def count_script_characters(script: str, text: str) -> int:
    return sum(map(len, re.findall(f"[{script}]+", text)))


def is_japanese(text: str) -> bool:
    """Return whether `text` has at least one kana per five Han characters. Chinese text may contain a few."""
    kana_count = count_script_characters(KANA, text)
    return kana_count > 0 and 5 * kana_count >= count_script_characters(HAN, text)


def is_chinese(line: str) -> bool:
    """Return whether `line` has no kana, and has a Chinese clause or a character outside the Japanese cp932.

    A heading of Han characters alone may be Japanese.
    """
    if re.search(f"[{KANA}]", line):
        return False
    han_text = "".join(re.findall(f"[{HAN}]+", line))
    return b"?" in han_text.encode("cp932", "replace") or re.search(f"[{HAN}][，。！？]", line) is not None
