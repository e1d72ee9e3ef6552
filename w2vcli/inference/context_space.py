"""The vectors whose sum describes the context of a word's use, and a corpus's records as ids of those vectors."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.blocks import TokenBlock
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.lookup import Word, to_word
from w2vcli.io.arrow import Ids, to_bool_array, to_string_array
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.model.vector_math import l2_normalize
from w2vcli.readers.metadata import RecordMetadata
from w2vcli.search.ranking import top_k_indices

WINDOW = 5
"""A use's context is this many tokens on each side."""
_SMOOTHING = 1e-4
"""A word with this relative frequency weighs half as much as a rare one."""
_MAX_WORDS = 100_000
_COVARIANCE_SAMPLE_ROWS = 10_000
_NUMERAL = r"^[第\pP]?\pN|^第?[〇零一二两三四五六七八九十百千万亿]+[届次年月日号周个大]?$|^第[一二三四五六七八九十百]"


class ContextSpace:
    """The most frequent words of a model, with centred unit input vectors. Subwords would match spelling, not use.

    Args:
        keyed_vectors: The model.
        required_rows: Vocabulary rows to include whatever their frequency. They get the first ids.
        max_dim: The number of principal components to keep, or None for all dimensions.

    Attributes:
        words: The word of each id, as Arrow strings. The id `len(words)` stands for every other token.
        vectors: Their unit vectors, (len(words), dim).
        is_numeral: Whether each is a number, date or ordinal. These change by themselves, so they are no context.
        table: The weighted vectors to sum, with a last row of zeros for other tokens.
    """

    def __init__(self, keyed_vectors: KeyedVectors, required_rows: Sequence[int], max_dim: int | None = None) -> None:
        rows = top_k_indices(keyed_vectors.frequencies, _MAX_WORDS)
        rows = np.append(np.array(required_rows, np.intp), rows[~np.isin(rows, required_rows)])
        self.words = to_string_array(keyed_vectors.words).take(rows)
        self._index = KeyIndex.from_keys(self.words)
        self.is_numeral = to_bool_array(pc.match_substring_regex(self.words, _NUMERAL))
        if keyed_vectors.model.kind != "text" or self.is_numeral.mean() > 0.5:  # these are ids
            self.is_numeral = np.zeros(len(rows), bool)
        frequencies = keyed_vectors.frequencies[rows]
        weights = (_SMOOTHING / (_SMOOTHING + frequencies) * ~self.is_numeral).astype(np.float32)
        vectors = l2_normalize(np.asarray(keyed_vectors.model.weights.input[rows]))
        vectors -= vectors.mean(axis=0)
        if max_dim and vectors.shape[1] > max_dim:
            sample = vectors[len(required_rows) :][:_COVARIANCE_SAMPLE_ROWS]
            vectors = vectors @ np.linalg.eigh(sample.T @ sample).eigenvectors[:, -max_dim:]
        self.vectors = l2_normalize(vectors)
        self.table = np.pad(self.vectors * weights[:, None], [(0, 1), (0, 0)])

    def encode_block(self, block: TokenBlock) -> Ids:
        """Return the id of each token of `block`, keeping `END_OF_RECORD`."""
        return np.append(self._index.find(block.words, len(self.words)), np.int32(END_OF_RECORD)).take(block.ids)


def find_word_row(keyed_vectors: KeyedVectors, word: Word) -> int:
    """Return the row of `word`, or of its variant or phrase. Raises OutOfVocabularyError if it has no single entry."""
    if keyed_vectors.resolver.has_entry(to_word(word)):
        return keyed_vectors.get_vectors([word])[1][0]
    return keyed_vectors.lookup.get_row(word)


def iter_whole_records(blocks: Iterable[TokenBlock]) -> Iterator[tuple[TokenBlock, RecordMetadata]]:
    """Yield `blocks` with their metadata, moving the start of each unfinished record to the block in which it ends."""
    pending: list[TokenBlock] = []
    for block in blocks:
        if not len(record_ends := np.flatnonzero(block.ids == END_OF_RECORD)):
            pending.append(block)
            continue
        assert block.metadata
        words, ids, tail = block.words, block.ids[: record_ends[-1] + 1], block.ids[record_ends[-1] + 1 :]
        if pending:
            offsets = np.cumsum([len(words), *(len(part.words) for part in pending)], dtype=np.int32)
            ids = np.concatenate([*(part.ids + offset for part, offset in zip(pending, offsets, strict=False)), ids])
            words = pa.concat_arrays([words, *(part.words for part in pending)])
        pending = [TokenBlock(block.words, tail)] if len(tail) else []
        yield TokenBlock(words, ids), block.metadata
