"""Read a corpus once, and list the words that its groups of records use differently."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.analysis.groups.kernel import CONTEXT_DIM
from w2vcli.analysis.groups.statistics import MIN_GROUP_RECORDS, MIN_RECORDS, adjust_p_values, compute_statistics
from w2vcli.analysis.groups.sums import ContextSums
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_token_blocks
from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.errors import W2VError
from w2vcli.inference.context_space import ContextSpace, find_word_row, iter_whole_records
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.lookup import Word
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.messages import Option
from w2vcli.model.vector_math import l2_normalize
from w2vcli.parallel import map_in_parallel
from w2vcli.readers.group_labels import GroupLabeler
from w2vcli.search.ranking import top_k_indices

FALSE_DISCOVERY_RATE = 0.05
_MAX_GROUPS, _MAX_TESTED_WORDS = 1000, 30_000
_NEIGHBOUR_COUNT, _MIN_NEIGHBOUR_RECORDS = 6, 3
_SINGLE_CHARACTER_WEIGHT = 0.5
"""Scales the score of a one-character word, which is usually a function word or a fragment of a name."""
_CONTRAST_WEIGHT = 0.7
"""The weight of the other groups' context, which is subtracted. At 1, equal groups would get arbitrary neighbours."""


@dataclass(frozen=True)
class GroupUse:
    """How one group uses a word.

    Attributes:
        group: The group's label.
        records: The number of its records in which the word has a context.
        neighbours: Words near its contexts in this group, and not in the others. Empty below five records.
        distance: The cosine distance of its mean context from the other groups', or None without neighbours.
    """

    group: str
    records: int
    neighbours: list[str]
    distance: float | None


@dataclass(frozen=True)
class GroupDifference:
    """How a word's use differs between groups of records.

    Attributes:
        word: The vocabulary entry.
        score: The size of the difference, discounted for noise and fixed formulas. None if too few records have it.
        q_value: The lowest false discovery rate at which the word differs. None if `score` is.
        groups: For a requested word, its use in each group, in the order of the labels. Otherwise empty.
    """

    word: str
    score: float | None
    q_value: float | None
    groups: list[GroupUse]


def compare_groups(
    keyed_vectors: KeyedVectors,
    corpus: Any,
    by: str,
    period: str | None,
    words: Sequence[Word],
    n: int | None,
    options: Mapping[str, Any],
) -> list[GroupDifference]:
    """Return `words`, or else the words that differ, up to `n` and highest score first, and log a summary."""
    labeler, reporter = GroupLabeler(by, period, options, _MAX_GROUPS), keyed_vectors.reporter
    rows = list(dict.fromkeys(find_word_row(keyed_vectors, word) for word in words))
    space = ContextSpace(keyed_vectors, rows, CONTEXT_DIM)
    sums = ContextSums(space.table, min(len(space.words), _MAX_TESTED_WORDS + len(rows)), reporter)
    records = iter_whole_records(_read_blocks(keyed_vectors, corpus, labeler))
    batches = ((space.encode_block(block), labeler.assign_groups(metadata)) for block, metadata in records)
    with reporter.track_progress("Reading", "records") as report_progress:
        # One worker adds the batches in order, while this thread reads the next.
        for _ in map_in_parallel(lambda batch: sums.add_records(*batch), batches, max_threads=1):
            report_progress(sums.record_count, "")
    labeler.log_unlabeled_records(reporter)
    if (group_count := len(labeler.labels)) < 2:
        raise W2VError(
            t"A comparison needs at least 2 groups, and {Option('by', by)} gives {group_count}.",
            "Name a column whose values differ between the selected records.",
        )
    is_numeral = space.is_numeral[: len(sums.word_counts)]
    scores, p_values = compute_statistics(sums)
    p_values[len(rows) :][is_numeral[len(rows) :]] = np.nan
    if keyed_vectors.model.kind == "text":
        scores[pc.utf8_length(space.words[: len(scores)]).to_numpy() == 1] *= _SINGLE_CHARACTER_WEIGHT
    q_values = adjust_p_values(p_values)
    differing = np.flatnonzero(q_values <= FALSE_DISCOVERY_RATE)
    summary = f"{len(differing):,} of {np.isfinite(p_values).sum():,} tested words differ between {group_count} groups"
    reporter.log_info(
        f"{summary}, at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}. A test needs the word in {MIN_RECORDS} "
        f"records, of groups that each have {MIN_GROUP_RECORDS}."
    )
    ids = range(len(rows)) if rows else differing[np.argsort(-scores[differing], kind="stable")][:n].tolist()
    return [
        GroupDifference(
            space.words[word].as_py(),
            None if np.isnan(scores[word]) else float(scores[word]),
            None if np.isnan(q_values[word]) else float(q_values[word]),
            _describe_groups(space, sums, labeler, word, is_numeral) if rows else [],
        )
        for word in ids
    ]


def _read_blocks(keyed_vectors: KeyedVectors, corpus: Any, labeler: GroupLabeler) -> Iterator[TokenBlock]:
    """Tokenize as training did. Imported vectors have no tokenizer, so their words are matched as variants."""
    model, options, reporter = keyed_vectors.model, labeler.reader_options, keyed_vectors.reporter
    if not model.text:
        return TextEncoder(keyed_vectors, "none", options).iter_blocks(corpus, labeler.request, options, reporter)
    return iter_token_blocks(create_corpus_tokenizer(corpus, options, model, metadata=labeler.request), reporter)


def _describe_groups(
    space: ContextSpace, sums: ContextSums, labeler: GroupLabeler, word: int, is_numeral: NDArray[np.bool_]
) -> list[GroupUse]:
    (group_sums,), (counts,) = sums.get_group_sums(np.array([word]))
    group_sums, labels, uses = group_sums[:, : space.vectors.shape[1]], labeler.labels, []
    means, other_means = l2_normalize(group_sums), l2_normalize(group_sums.sum(axis=0) - group_sums)
    for group in labeler.get_sorted_indices():
        neighbours, distance = [], None
        if counts[group] >= MIN_GROUP_RECORDS:
            is_candidate = (sums.counts[sums.slots[group]] >= _MIN_NEIGHBOUR_RECORDS) & ~is_numeral
            is_candidate[word] = False
            if len(candidates := np.flatnonzero(is_candidate)):
                scores = space.vectors[candidates] @ (means[group] - _CONTRAST_WEIGHT * other_means[group])
                neighbours = space.words.take(candidates[top_k_indices(scores, _NEIGHBOUR_COUNT)]).to_pylist()
            if other_means[group].any():
                distance = max(0.0, 1 - float(means[group] @ other_means[group]))
        uses.append(GroupUse(labels[group], int(counts[group]), neighbours, distance))
    return uses
