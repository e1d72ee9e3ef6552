"""Tell a Chinese term from a frequent clause, by jieba's part-of-speech tags."""

from collections.abc import Iterable, Sequence

_MIN_COHESION = 0.3
_MIN_FIXED_EXPRESSION_COHESION = 0.65
"""Segments that rarely occur apart are a term even if they are not a noun phrase, as in 一带一路."""
_PERSON_TAGS = frozenset({"nr", "nrt", "nrfg"})
_NAME_TAGS = _PERSON_TAGS | {"ns"}
_NOUN_TAGS = frozenset({"n", "ng", "nt", "nz", "vn", "an", "j"})
_MODIFIER_TAGS = _NOUN_TAGS | _NAME_TAGS | {"b", "l"}
_FUNCTION_TAG_INITIALS = ("c", "d", "f", "p", "u", "y")
"""Conjunctions, adverbs, localisers, prepositions and particles."""
_REGION_SUFFIXES = ("省", "州", "市", "县")
_MIN_FULL_NAME_LENGTH = 3


def tag_words(words: Iterable[str]) -> dict[str, str]:
    """Return the part-of-speech tag of each word, or of its last segment if jieba splits it out of context."""
    import rjieba

    return {word: rjieba.tag(word)[-1][1] for word in words}


def is_term_shaped(segments: Sequence[str], tags: Sequence[str], cohesion: float) -> bool:
    """Return whether `segments`, with their `tags` and a `cohesion` from 0 to 1, are a term."""
    if cohesion < _MIN_COHESION:
        return False
    # A single character's tag says little: in a transliterated name it stands for a sound.
    long_tags = [tag for segment, tag in zip(segments, tags, strict=True) if len(segment) > 1]
    if long_tags and _NAME_TAGS.issuperset(long_tags):
        is_address = len(long_tags) > 1 and tags[0] == "ns" and segments[0].endswith(_REGION_SUFFIXES)
        return not is_address and (long_tags.count("ns") < 2 or cohesion >= _MIN_FIXED_EXPRESSION_COHESION)
    if any(
        tag in _PERSON_TAGS and len(segment) >= _MIN_FULL_NAME_LENGTH
        for segment, tag in zip(segments, tags, strict=True)
    ):
        return False  # a title would take the occurrences of the name beside it
    if cohesion >= _MIN_FIXED_EXPRESSION_COHESION:
        return "v" not in tags and not any(tag.startswith(_FUNCTION_TAG_INITIALS) for tag in long_tags or tags)
    return tags[-1] in _NOUN_TAGS and _MODIFIER_TAGS.issuperset(tags[:-1])
