"""Detect whether text is already split into words. docs/tokenising.md states the rules."""

import re

from w2vcli.text.markup import strip_markup
from w2vcli.text.scripts import HAN, NON_HAN_UNSPACED, UNSPACED, count_script_characters, is_japanese, segment_with_icu

SAMPLE_CHARACTERS = 100_000
MIN_CLAUSE_BYTES = 15
"""The minimum UTF-8 length of a text for which `has_clause` can be true."""

CLAUSE_CANDIDATE_PATTERN = f"[{UNSPACED}]{{4}}[，。！？；、]|[{UNSPACED}]{{9}}"
"""A fast prefilter for `has_clause`, valid in RE2."""

_MAX_WORD_LENGTH = 16  # in jieba's dictionary, which has the names of institutions
_CLAUSE_END = "，。！？；：、,!?;"
_PUNCTUATION = ",.;:!?…，。！？；：،؟।"
_PUNCTUATION_CLASS = f"[{_PUNCTUATION}]"
_CLOSING_SIGNS = r"\"'”’»)\]"
# These are compiled on first use, because the large classes take milliseconds.
_RAW_HAN = f"(?m)(?<![{HAN}])(?:[{HAN}]{{8,}}|[{HAN}]+(?=[{_CLAUSE_END}])|^[{HAN}]{{5,}}$)"
_EMBEDDED_LATIN = rf"(?<=[{HAN}])[\dA-Za-zＡ-Ｚａ-ｚ.．%％]+"  # an embedded number or name does not end a run
_UNSPACED_RUN = f"([{UNSPACED}]+)([，。！？；、]?)"
_ATTACHED_PUNCTUATION = (
    rf"{_PUNCTUATION_CLASS}(?<=[^\s,.;:!?]{_PUNCTUATION_CLASS})(?<!\.\w\.)[{_PUNCTUATION}{_CLOSING_SIGNS}]*(\S?)"
)
_DETACHED_PUNCTUATION = rf"{_PUNCTUATION_CLASS}(?<!\S{_PUNCTUATION_CLASS}){_PUNCTUATION_CLASS}*(?!\S)"


def detect_tokenizer(sample: str, version: int) -> str:
    """Return the lowest-ranked tokenizer that splits `sample` into words, under `version` of the text rules."""
    # Markup can hide the punctuation and the runs of characters that identify raw text.
    if version > 2 and (stripped := strip_markup(sample)) != sample:
        return name if (name := _classify_sample(stripped, version)) != "space" else _classify_sample(sample, version)
    return _classify_sample(sample, version)


def _classify_sample(sample: str, version: int) -> str:
    if is_raw_chinese(re.sub(_EMBEDDED_LATIN, "", sample) if version > 1 and not sample.isascii() else sample):
        return "icu" if version > 1 and is_japanese(sample) else "jieba"
    if (
        version > 1
        and not sample.isascii()
        and count_script_characters(NON_HAN_UNSPACED, sample) > 0.01 * len(sample)
        and _is_mostly_unsegmented(sample)
    ):
        return "icu" if is_japanese(sample) or not count_script_characters(HAN, sample) else "jieba"
    attached_count = re.findall(_ATTACHED_PUNCTUATION, sample).count("")
    is_prose = attached_count > len(re.findall(_DETACHED_PUNCTUATION, sample)) and attached_count >= 0.03 * len(
        sample.split()
    )
    return "words" if is_prose else "space"


def is_raw_chinese(sample: str) -> bool:
    if sample.isascii():
        return False
    unsegmented_length = sum(map(len, re.findall(_RAW_HAN, sample)))
    return unsegmented_length > 0.01 * len(sample) and unsegmented_length > 0.25 * count_script_characters(HAN, sample)


def has_clause(text: str) -> bool:
    """Return whether `text` has a run of an unspaced script that is too long for a word, or ends in punctuation."""
    return not text.isascii() and any(
        len(run) >= 4 if punctuation else len(run) > _MAX_WORD_LENGTH and _count_words(run) >= 4
        for run, punctuation in re.findall(_UNSPACED_RUN, text)
    )


def is_raw_line(line: str) -> bool:
    """Return whether `line` of an otherwise segmented file needs segmenting. The test is stricter than for a file."""
    if not has_clause(line):
        return False
    line = line[:SAMPLE_CHARACTERS]
    return 10 * len(re.findall(f"(?<=[{UNSPACED}]) (?=[{UNSPACED}])", line)) < count_script_characters(
        UNSPACED, line
    ) and _is_mostly_unsegmented(line)


def _is_mostly_unsegmented(text: str) -> bool:
    """Return whether most characters of unspaced scripts are in runs of several words, or precede punctuation."""
    runs = re.findall(_UNSPACED_RUN, text)
    unsegmented_length = sum(
        len(run) for run, punctuation in runs if punctuation or (len(run) > 4 and _count_words(run) >= 3)
    )
    return 2 * unsegmented_length > sum(len(run) for run, _ in runs)


def _count_words(run: str) -> int:
    return sum(word[0].isalpha() for word in segment_with_icu(run))
