"""The vectors of an earlier model that an unfinished run will be rotated onto."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.weights import Floats


class AlignmentTarget(NamedTuple):
    """`vectors[i]` is the earlier model's unit vector for the word in `rows[i]` of this one."""

    rows: NDArray[np.int64]
    vectors: Floats
