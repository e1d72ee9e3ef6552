from contextlib import suppress

import pytest

# Loading Triton after TensorFlow crashes the process, and these tests load TensorFlow.
with suppress(pytest.skip.Exception):
    import tests.test_gpu  # noqa: F401
