"""Hold out the last item of each record, so that a model can be evaluated on predicting it."""

from collections.abc import Iterable, Iterator

import numpy as np

from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.tokenization.blocks import TokenBlock


def drop_last_items(blocks: Iterable[TokenBlock]) -> Iterator[TokenBlock]:
    """Yield `blocks` without each record's last item. A block is delayed until the next one's first id is known."""
    pending = None
    for block in (block for block in blocks if len(block.ids)):
        if pending:
            yield _drop_from_block(pending, block.ids[0])
        pending = block
    if pending:
        yield _drop_from_block(pending, END_OF_RECORD)


def _drop_from_block(block: TokenBlock, next_id: int) -> TokenBlock:
    is_last = (np.append(block.ids[1:], next_id) == END_OF_RECORD) & (block.ids != END_OF_RECORD)
    return block.with_tokens(block.words, block.ids[~is_last])
