"""Build reader options and a tokenizer configuration from the user's options, and compare those with a model's."""

import os
from pathlib import Path
from typing import Any

from w2vcli.config.fields import Options, select_options
from w2vcli.config.options import GraphOptions, SourceOptions, VocabularyOptions
from w2vcli.errors import UsageError
from w2vcli.messages import Option
from w2vcli.model.model import Model
from w2vcli.readers.options import ReaderOptions
from w2vcli.text import TokenizerConfig
from w2vcli.text.config import STOPWORDS_FILE, TERMS_FILE, USER_DICT_FILE

CLASSIC_MIN_COUNT = 10
_NORMALIZATION_OPTIONS = ("lower", "nfkc", "simplified")
TEXT_OPTIONS = (*_NORMALIZATION_OPTIONS, "stopwords", "user_dict", "terms", "phrases", "phrase_threshold")
_INAPPLICABLE_OPTIONS = {
    "text": (),
    "events": ("tokenizer", "user_dict"),
    "graph": ("tokenizer", "user_dict", "stopwords", "phrases", "paragraphs", "hold_out_last"),
}
_WORD_LISTS = {"stopwords": STOPWORDS_FILE, "user_dict": USER_DICT_FILE}


def create_reader_options(options: Options) -> ReaderOptions:
    return ReaderOptions(**select_options(SourceOptions, options))


def validate_applicable_options(options: Options) -> None:
    """Raise UsageError if one of `options` does not apply to the kind of corpus that they describe."""
    kind = create_reader_options(options).kind
    if kind != "graph" and (names := [name for name, value in select_options(GraphOptions, options).items() if value]):
        raise UsageError(t"{Option(names[0])} is for a graph.", t"Add {Option('format', 'edges')}, or leave it out.")
    if names := [
        name for name in _INAPPLICABLE_OPTIONS[kind] if options.get(name) not in (None, False, "auto", "space")
    ]:
        raise UsageError(t"{Option(names[0])} has no meaning for {kind.replace('graph', 'a graph')}.", "Leave it out.")


def get_explicit_tokenizer(options: Options) -> str | None:
    return None if options.get("tokenizer") == "auto" else options.get("tokenizer")


def create_tokenizer_config(options: Options) -> TokenizerConfig:
    tokenizer = get_explicit_tokenizer(options) if create_reader_options(options).kind == "text" else "space"
    if "user_dict" in options and tokenizer in ("space", "chars"):
        raise UsageError(
            t"{Option('tokenizer', tokenizer)} has no use for {Option('user_dict')}.", "Use jieba or words."
        )
    threshold = options.get("phrase_threshold", VocabularyOptions.phrase_threshold) if options.get("phrases") else None
    normalization: dict[str, Any] = {name: bool(options.get(name)) for name in _NORMALIZATION_OPTIONS}
    rules = TokenizerConfig(
        tokenizer or "space", "given" if tokenizer else "per-file", phrase_threshold=threshold, **normalization
    )
    for name, file in _WORD_LISTS.items():
        if options.get(name) is not None:
            rules = rules.with_lines(file, _read_entries(name, options, rules))
    return rules


def find_conflicting_options(options: Options, model: Model) -> list[str]:
    """Return the names of the `options` that differ from those of `model`. Imported vectors have none to conflict."""
    if not model.text or model.corpus is None:
        return []
    rules = TokenizerConfig.from_stored(model.text, model.text_files)
    stored: dict[str, list[Any]] = {
        "min_count": [model.corpus.min_count],
        "max_vocab": [model.corpus.max_vocab],
        "tokenizer": ["auto"] * (rules.choice != "given") + [rules.tokenizer] * (rules.choice != "per-file"),
        **{name: [getattr(rules, name)] for name in _NORMALIZATION_OPTIONS},
        "terms": [True] * (TERMS_FILE in rules.files or rules.tokenizer != "jieba") + [False] * (not rules.terms),
        "phrases": [rules.phrase_threshold is not None],
        "phrase_threshold": [rules.phrase_threshold],
    }
    names = [name for name, values in stored.items() if options.get(name) not in (None, *values)]
    for name, file in _WORD_LISTS.items():
        if options.get(name) is not None and rules.with_lines(file, _read_entries(name, options, rules)) != rules:
            names.append(name)
    return names


def _read_entries(name: str, options: Options, rules: TokenizerConfig) -> list[str]:
    """Return the entries of the option `name`. In a list, a path is a file of entries and a string is one entry."""
    from w2vcli.text.wordlists import read_word_list

    value = options[name]
    entries: list[str] = []
    for item in [Path(value)] if isinstance(value, str | os.PathLike) else value:
        entries += [item] if isinstance(item, str) else read_word_list(Path(item), name, options.get("encoding"))
    return rules.normalize_entries(entries)
