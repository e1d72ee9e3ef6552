"""Format matrices of floats as text."""

from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from w2vcli.errors import W2VError


def format_float_rows(matrix: NDArray[np.floating[Any]], separator: bytes = b" ") -> list[bytes]:
    """Return each row of `matrix` in the fewest digits that parse to the same values. Raises W2VError for NaN."""
    text = orjson.dumps(np.ascontiguousarray(matrix), option=orjson.OPT_SERIALIZE_NUMPY)
    if b"null" in text:
        raise W2VError("The model's vectors hold NaN or infinity.", "Train or import it again.")
    return text[2:-2].replace(b",", separator).split(b"]" + separator + b"[") if len(matrix) else []
