"""Select the records that `evaluate_next` may score: those whose last item is provably absent from training."""

from string.templatelib import Template

import numpy as np
from numpy.typing import NDArray

from w2vcli.corpus import cache
from w2vcli.errors import W2VError
from w2vcli.evaluation import overlap
from w2vcli.evaluation.sequences import Sequences
from w2vcli.messages import Option
from w2vcli.model.corpus_metadata import RecordLayout
from w2vcli.model.model import TrainedModel
from w2vcli.search.ranking import RowIndices

_MAX_EXCLUDED_FRACTION = 0.05
"""Excluded records are never scored. Above this fraction, the remaining records are a biased sample."""
_MIN_DUPLICATE_LENGTH = 5
"""A sequence of this length under another group key is taken for a copy. Shorter ones coincide by chance."""
HOLD_OUT_HINT = t"Train a new model with {Option('hold_out_last', True)} and the same options, and evaluate that."


def select_held_out_records(
    model: TrainedModel, records: Sequences, indices: RowIndices, layout: RecordLayout, corpus_name: str
) -> RowIndices:
    """Return those of `indices` whose record's last item was not trained on. `layout` is how `records` were read.

    Raises W2VError if that cannot be determined, or if too many records would be excluded.
    """
    trained_layout = model.corpus.layout if model.corpus else None
    has_same_groups = bool(trained_layout and layout.group_by and trained_layout.group_by == layout.group_by)
    is_reordered = has_same_groups and trained_layout is not None and trained_layout.order_by != layout.order_by
    source = model.drop_weights()  # the cached corpus lacks the words that were inferred afterwards
    if np.array_equal(records.counts, model.provenance.counts[:]) and not is_reordered:
        return indices  # the training corpus consists of exactly these histories
    hint = (
        t"Its corpus was read with {_describe_layout(trained_layout)}. {HOLD_OUT_HINT}"
        if trained_layout
        else HOLD_OUT_HINT
    )
    if trained_layout and trained_layout.group_by and layout.group_by and not has_same_groups:
        raise W2VError(t"The model may know the last items of {corpus_name}: {Option('group_by')} differs.", hint)
    entry = cache.CacheEntry.from_model(source) if model.corpus else None
    corpus = entry.load(len(source.vocabulary)) if entry else None
    corpus_groups = entry.load_group_keys(model) if entry and has_same_groups else None
    is_cached = corpus is not None and np.array_equal(corpus.counts, model.provenance.counts[:][: len(corpus.counts)])
    if corpus is None or not is_cached or (has_same_groups and corpus_groups is None):
        raise W2VError(f"The model may know the last items of {corpus_name}: its corpus is not in the cache.", hint)

    # An unknown or repeated last item is a miss for every method, so it cannot leak.
    candidates = {
        index: [*history, item]
        for index, history, item in zip(
            indices, records.get_histories(indices), records.last_items[indices].tolist(), strict=True
        )
        if history and item >= 0 and item not in history
    }
    candidate_indices, sequences = np.fromiter(candidates, np.intp), list(candidates.values())
    may_leak: NDArray[np.bool_] = overlap.find_suffixes(corpus.iter_chunks(), sequences)
    if corpus_groups is not None and records.group_hashes is not None:
        may_leak &= np.array([len(sequence) >= _MIN_DUPLICATE_LENGTH for sequence in sequences], bool)
        groups, items = records.group_hashes[candidate_indices], records.last_items[candidate_indices]
        may_leak |= overlap.find_group_items(corpus.iter_chunks(), corpus_groups, groups, items)
    else:
        may_leak |= overlap.find_reordered_records(corpus.iter_chunks(), sequences)
    if (leak_count := int(may_leak.sum())) > _MAX_EXCLUDED_FRACTION * len(candidates):
        raise W2VError(
            f"The model was trained on the last items of {leak_count:,} of {len(indices):,} records of {corpus_name}, "
            "so it knows the answers.",
            hint,
        )
    return np.setdiff1d(indices, candidate_indices[may_leak])


def _describe_layout(layout: RecordLayout) -> Template:
    description = t""
    for column in layout.group_by:
        description += t"{Option('group_by', column)}, "
    if layout.group_by:
        description += t"{'' if layout.order_by else 'no '}{Option('order_by', layout.order_by)}, "
    if layout.gap is not None:
        description += t"{Option('gap', layout.gap)}, "
    return description + t"{'' if layout.hold_out_last else 'no '}{Option('hold_out_last')}"
