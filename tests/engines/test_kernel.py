import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import planted
from tests.engines import reference
from tests.engines.kernel_steps import run_kernel
from w2vcli.config.settings import resolve_settings
from w2vcli.corpus.encoded import END_OF_RECORD


@pytest.mark.parametrize("objective", planted.OBJECTIVES, ids=str)
@given(
    dim=st.integers(1, 140),
    window=st.integers(1, 12),
    neg=st.integers(1, 40),
    words=st.sampled_from([2, 7, 60, 5000]),
    length=st.integers(2, 70),
    seed=st.integers(0, 2**32),
)
def test_kernel_matches_the_reference(objective, dim, window, neg, words, length, seed):
    settings = resolve_settings({**objective, "dim": dim, "window": window, "neg": neg, "sample": 0})
    rng = np.random.default_rng(seed)
    ids = rng.integers(words, size=(2, length))
    ids[1, rng.random(length) < 0.2] = END_OF_RECORD
    inputs, outputs = rng.normal(0, 0.6 * dim**-0.25, (2, words, dim)).astype(np.float32)
    weights, metrics, rates, steps = run_kernel(settings, ids, inputs, outputs, 0.005, seed)
    step_metrics = [
        reference.run_step(inputs, outputs, *step, settings, *rates, uniform_samples)
        for *step, uniform_samples in steps
    ]
    np.testing.assert_allclose(weights.input, inputs, atol=2e-5, rtol=1e-4)
    np.testing.assert_allclose(weights.output, outputs, atol=2e-5, rtol=1e-4)
    assert metrics[:2] == pytest.approx(np.sum(step_metrics, axis=0), rel=1e-3, abs=1e-2)
