"""The regular expressions that match tokens."""

import re
import unicodedata
from functools import cache
from itertools import chain

_LETTER = r"[^\W_]"
_PICTOGRAPH = "[\u231a\u231b\u23e9-\u23f3\u2600-\u2767\u2795-\u2797\u27b0\u27bf\u2b50\u2b55\U0001f000-\U0001faff]"
# A flag, or a pictograph with its modifiers, tag characters and zero-width-joined pictographs.
_EMOJI = (
    "[\U0001f1e6-\U0001f1ff]{2}|"
    f"(?:{_PICTOGRAPH}|[^\\w\\s]\ufe0f)"
    f"(?:[\ufe0f\u20e3\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]|\u200d(?:{_PICTOGRAPH}|[\u2194-\u2b1b])){{0,16}}"
)


@cache
def compile_token_pattern(tokenizer: str, version: int) -> re.Pattern[str]:
    if tokenizer == "space":
        # Concatenated files contain byte-order marks, and web pages contain zero-width spaces.
        return re.compile(r"[^\s\ufeff\u200b]+")
    emoji = f"|{_EMOJI}" if version > 1 else ""
    if tokenizer == "chars":
        return re.compile(f"{_LETTER}{_build_repetition(_build_combining_mark_class())}{emoji}")
    dot, suffix = r"\.", r"(?<=[A-Za-z])(?:\+\+|#)"  # as in C++ and C#
    joiners = [rf"['’_-](?={_LETTER})", r"(?<=\d)[.,](?=\d)"]  # don't, e-mail, 3.14
    if version > 1:
        dot, suffix = r"(?:\.|(?<=[Ａ-ｚ])．(?=[Ａ-ｚ]))", f"(?:{suffix}|(?<=[Ａ-ｚ])(?:＋＋|＃))"
        joiners += [
            r"(?<=\d)[．٫٬](?=\d)",
            "(?<=[０-９])，(?=[０-９]{3}(?![０-９]))",
            "(?<=[Ａ-ｚ])[＇＿－](?=[０-９Ａ-Ｚａ-ｚ])",
            "(?<=[lL])·(?=[lL])",  # Catalan
            "[׳״](?=[א-ת])",  # Hebrew abbreviations
        ]
    joiners.append(rf"(?<!{_LETTER}{_LETTER}){dot}(?={_LETTER}(?!{_LETTER}))")  # U.S
    continuation = _build_repetition("|".join([_LETTER, *joiners, _build_combining_mark_class()]))
    return re.compile(rf"{_LETTER}+{continuation}(?:{suffix}(?!\w))?{emoji}")


@cache
def compile_space_in_grapheme_pattern() -> re.Pattern[str]:
    return re.compile(
        f" (?={_build_combining_mark_class()}|[\u1160-\u11ff])"
    )  # before an accent, or inside a Hangul syllable


@cache
def compile_character_pattern() -> re.Pattern[str]:
    return re.compile(f"(?s){_EMOJI}|.")


def _build_repetition(character_pattern: str) -> str:
    """Return an equivalent of `(?:character_pattern)*` for which `re` keeps no backtracking state per repetition."""
    return f".*?(?!{character_pattern})"


@cache
def _build_combining_mark_class() -> str:
    """Return a pattern for the combining marks and joiners that many scripts need, and that are not word characters."""
    code_points = chain(
        range(0x300, 0x3400),
        range(0xA000, 0xAC00),
        range(0xFB00, 0x12000),
        range(0x16A00, 0x17000),
        range(0x1E000, 0x1F000),
    )
    marks = "".join([mark for mark in map(chr, code_points) if unicodedata.category(mark) in ("Mn", "Mc", "Me")])
    bmp_marks = "".join(mark for mark in marks if mark <= "\uffff")
    # `re` tests a class of characters above U+FFFF linearly, so a lookahead skips it for other characters.
    return rf"(?:[{bmp_marks}\u200c\u200d]|(?![\0-\uffff])[{marks.removeprefix(bmp_marks)}])"
