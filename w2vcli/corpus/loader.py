"""The entry points of `corpus`: encode a corpus, load a cached one, or tokenize one with a model's configuration.

pyarrow is imported only to read a source, so training on a cached corpus does not load it.
"""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from w2vcli.config.fields import Options, select_options, validate_options
from w2vcli.config.options import CorpusOptions, SourceOptions
from w2vcli.corpus import cache, cache_metadata
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus
from w2vcli.corpus.options import (
    CLASSIC_MIN_COUNT,
    TEXT_OPTIONS,
    create_reader_options,
    create_tokenizer_config,
    find_conflicting_options,
    get_explicit_tokenizer,
    validate_applicable_options,
)
from w2vcli.errors import UsageError, W2VError
from w2vcli.io.stored_ids import find_stored_ids
from w2vcli.messages import MessageLike, Option
from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.progress import Reporter
from w2vcli.readers import Location
from w2vcli.readers.metadata import MetadataRequest
from w2vcli.readers.protocol import RecordBatch
from w2vcli.readers.registry import Sources, find_sources
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.text import TokenizerConfig

if TYPE_CHECKING:
    from w2vcli.corpus.labeled_records import LabeledRecordWriter
    from w2vcli.corpus.tokenization.blocks import TokenBlock
    from w2vcli.corpus.tokenization.corpus_tokenizer import CorpusTokenizer


_CHANGED_CORPUS_HINT = (
    "Start over with `w2v train CORPUS --force`, or add it to the model with `w2v train CORPUS --update`."
)


def read_corpus(
    corpus: Any,
    options: Options,
    model_directory: Path,
    reporter: Reporter,
    *,
    preset: str | None = None,
    base: Model | None = None,
    grow: bool = False,
    labeled_records: LabeledRecordWriter | None = None,
) -> tuple[Model, EncodedCorpus]:
    """Encode `corpus` into the cache for the model in `model_directory`, which is not written.

    With a `base`, its tokenizer configuration and vocabulary are used, and `grow` appends the corpus's new words.
    `labeled_records` receives the records that have a label.
    """
    from w2vcli.corpus.encoder import CorpusEncoder

    request = labeled_records.request if labeled_records else None
    corpus_tokenizer = create_corpus_tokenizer(corpus, options, base, metadata=request, is_for_training=True)
    if labeled_records:
        corpus_tokenizer.on_batch = labeled_records.write
    if grow and base:
        _check_update_kind(base, corpus_tokenizer.options.kind)
    stored_metadata = base.corpus if base else None
    default_min_count = stored_metadata.min_count if stored_metadata else None
    if preset == "classic" and (grow or not stored_metadata):
        default_min_count = max(default_min_count or 0, CLASSIC_MIN_COUNT)
    vocabulary_options = options if grow or not stored_metadata else {}  # a kept vocabulary has its own stored options
    max_vocab = vocabulary_options.get("max_vocab") or (stored_metadata.max_vocab if stored_metadata else None)
    source = cache_metadata.describe_source(corpus, options)
    try:
        encoder = CorpusEncoder(
            corpus_tokenizer,
            vocabulary_options.get("min_count") or default_min_count,
            max_vocab and int(max_vocab),
            base,
            grow,
        )
        # A model's terms are fixed. By default imported vectors get none, since they have vectors for the parts.
        finds_terms = not (base and base.text) and (base is None if (terms := options.get("terms")) is None else terms)
        model, encoded = encoder.run(reporter, finds_terms)
        cache.CacheEntry(encoded.path.parent).write_metadata("origin", model_directory, source)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise cache.make_write_error(error) from error
        raise
    return model, encoded


def _check_update_kind(base: Model, kind: str) -> None:
    """Words and ids are separate namespaces: item 7 is not the numeral 7. Their tokenizers and defaults differ too."""
    if base.corpus and base.kind == "text" and kind != "text":
        source = t"an event log ({Option('group_by')})" if kind == "events" else "a graph"
        raise W2VError(
            t"{Option('update', True)} cannot add {source} to a model of text.",
            t"Train a separate model in another {Option('model')} directory, or replace this one with "
            t"`w2v train CORPUS --force`.",
        )


def load_cached_corpus(
    model: Model, model_directory: Path, reporter: Reporter, changed_hint: MessageLike = _CHANGED_CORPUS_HINT
) -> EncodedCorpus:
    """Return the encoded corpus of `model`. Raises W2VError if it is not cached, or its files have changed."""
    if model.corpus is None:
        raise W2VError(
            f"The model in {model_directory} was not made from a corpus.",
            "Name one: `w2v train CORPUS`, and the same options.",
        )
    entry = cache.CacheEntry.from_model(model)
    if (encoded := entry.load(len(model.vocabulary))) is None:
        raise W2VError(
            f"The corpus of {model_directory} is not in the cache.",
            "Name it: `w2v train CORPUS`, and the same options.",
        )
    sources = _read_origins(entry, model_directory)
    if sources and not any(_is_origin_current(source, model, entry, reporter) for source in sources):
        raise W2VError(
            f"The corpus has changed since it was read ({cache_metadata.format_source_names(sources[0])}).",
            changed_hint,
        )
    return encoded


def validate_cached_reader_options(options: Options, model: Model, model_directory: Path) -> None:
    """Raise UsageError if one of the source `options` differs from those that the cached corpus was read with."""
    stored_options = [
        source["options"] or {} for source in _read_origins(cache.CacheEntry.from_model(model), model_directory)
    ]
    for name, value in select_options(SourceOptions, options).items():
        if not any(value == stored.get(name, getattr(SourceOptions, name)) for stored in stored_options or [{}]):
            raise UsageError(
                t"{Option(name)} is for reading a corpus, and the cached one was read with another value.",
                "Name the corpus, or leave that option out.",
            )


def restrict_vocabulary(
    model: Model, corpus: EncodedCorpus, min_count: int, model_directory: Path
) -> tuple[Model, EncodedCorpus]:
    """Return `model` and `corpus` with only the words that occur `min_count` times, in the order `vocab` gives."""
    assert model.corpus
    counts, words = corpus.counts, model.vocabulary.words
    rows = sorted(np.flatnonzero(counts >= min_count).tolist(), key=lambda row: (-counts[row], words[row]))
    if not rows:
        raise W2VError(
            f"No word reaches the minimum count of {min_count:,}: the highest count is {counts.max():,}.",
            t"Name the corpus, with a lower {Option('min_count')} and {Option('force', True)}.",
        )
    metadata = replace(model.corpus, min_count=min_count)
    vocabulary = Vocabulary.from_words([words[row] for row in rows], counts[rows])
    restricted = replace(model.drop_weights(), vocabulary=vocabulary, corpus=metadata)
    new_ids = np.append(np.full(len(counts), END_OF_RECORD - 1, np.int32), np.int32(END_OF_RECORD))
    new_ids[rows] = np.arange(len(rows))
    entry, length, checksum = cache.CacheEntry.from_model(restricted), 0, 0
    with cache.open_scratch_directory() as scratch:
        with open(scratch / cache.IDS_FILE, "wb") as file:
            for ids in map(new_ids.take, corpus.iter_chunks()):
                file.write((ids := ids[ids >= END_OF_RECORD]).data)
                length, checksum = length + len(ids), crc32(ids.data, checksum)
        encoded = entry.store(scratch, length, counts[rows], checksum)
    if (
        metadata.group_keys_hash
        and (group_keys := cache.CacheEntry.from_model(model).load_group_keys(model)) is not None
    ):
        group_keys.tofile(entry.get_group_keys_path(metadata.group_keys_hash))
    for source in _read_origins(cache.CacheEntry.from_model(model), model_directory)[:1]:
        entry.write_metadata("origin", model_directory, {**source, "folder": str(model_directory.resolve())})
    return restricted, encoded


def iter_token_blocks(
    corpus_tokenizer: CorpusTokenizer,
    reporter: Reporter,
    refine: Callable[[TokenBlock], TokenBlock] = lambda block: block,
) -> Iterator[TokenBlock]:
    """Yield `refine(block)` for each block, with the model's phrases joined. Each block keeps its metadata."""
    from w2vcli.corpus.counting.phrases import PhraseJoiner

    blocks = corpus_tokenizer.iter_blocks(lambda block: refine(block).with_metadata(block.metadata))
    for phrases in corpus_tokenizer.rules.phrases:
        blocks = PhraseJoiner(phrases).join_blocks(blocks)
    yield from blocks
    _log_statistics(corpus_tokenizer.statistics, reporter)


def iter_record_batches(sources: Sources, reporter: Reporter) -> Iterator[RecordBatch]:
    """Yield the records of `sources` without tokenizing them."""
    for source in sources:
        yield from source.read()
    _log_statistics(sources.statistics, reporter)


def _log_statistics(statistics: ReadStatistics, reporter: Reporter) -> None:
    statistics.log_notes(reporter)
    if ignored_files := statistics.describe_ignored_files():
        reporter.log_info(ignored_files)
    if statistics.bad_record_count:
        reporter.log_warning(
            t"Left {statistics.bad_record_count:,} bad records empty. The first: {statistics.first_bad_record}"
        )


def create_corpus_tokenizer(
    corpus: Any,
    options: Options,
    base: Model | None,
    *,
    metadata: MetadataRequest | None = None,
    is_for_training: bool = False,
) -> CorpusTokenizer:
    """Return a pass over `corpus` that tokenizes as `base` does, or by `options` if there is no `base`.

    Its blocks carry the record metadata that `metadata` requests. Raises UsageError if `options` are invalid, or
    conflict with `base`.
    """
    from w2vcli.corpus.tokenization.corpus_tokenizer import CorpusTokenizer

    options = validate_options(CorpusOptions, options)
    validate_applicable_options(options)
    tokenizer = get_explicit_tokenizer(options)
    if base is None or not base.text:
        rules = create_tokenizer_config(options)
    elif names := find_conflicting_options({name: options.get(name) for name in TEXT_OPTIONS}, base):
        raise UsageError(t"The model's words were made without this {Option(names[0])}.", "Leave it out.")
    else:
        rules = TokenizerConfig.from_stored(base.text, base.text_files)
        rules = replace(rules, tokenizer=tokenizer, choice="given") if tokenizer else rules
    reader_options = replace(
        create_reader_options(options),
        metadata=metadata,
        is_for_training=is_for_training,
        accepts_text_items=tokenizer is not None or bool(base and base.kind == "events"),
        stored_ids=find_stored_ids(base.vocabulary.tsv if base and base.kind != "text" else b""),
        open_scratch_directory=cache.open_scratch_directory,
    )
    return CorpusTokenizer(find_sources(corpus, reader_options), rules, is_tokenizer_explicit=tokenizer is not None)


def _read_origins(entry: cache.CacheEntry, model_directory: Path) -> list[cache_metadata.SourceMetadata]:
    """Return the origins recorded for `model_directory`, or all of them if it has none, as after a move or a copy."""
    sources = entry.read_metadata("origin")
    return [source for source in sources if source["folder"] == str(model_directory.resolve())] or sources


def _is_origin_current(
    source: cache_metadata.SourceMetadata, model: Model, entry: cache.CacheEntry, reporter: Reporter
) -> bool:
    files, are_deleted = source["files"], not any(map(os.path.exists, source["files"]))
    if not are_deleted and (stamp := cache_metadata.compute_file_stamp(files)) != source["stamp"]:
        if source["options"] is None or not _has_same_content(files, source["options"], model):
            return False
        with suppress(OSError):
            entry.write_metadata("origin", Path(source["folder"]), {**source, "stamp": stamp})
    if are_deleted or source["others"]:
        reporter.log_info(
            f"Using the snapshot of {cache_metadata.format_source_names(source)} that was read on {source['date']}."
        )
    return True


def _has_same_content(files: list[str], options: Options, model: Model) -> bool:
    from w2vcli.corpus.encoder import ContentHash

    content = ContentHash()
    with suppress(W2VError, OSError):
        for _ in content.iter_blocks(create_corpus_tokenizer(list(map(Location, files)), options, model)):
            pass
        return model.corpus is not None and content.hexdigest() == model.corpus.hash
    return False
