from types import SimpleNamespace

import numpy as np
import pytest

from w2vcli.config.defaults import get_corpus_defaults


@pytest.mark.parametrize(("item_count", "expected_epochs"), [(200, 150), (5000, 100)])
def test_only_a_small_catalogue_gets_over_100_epochs(item_count, expected_epochs):
    counts = np.full(item_count, 20_000 // item_count)
    assert get_corpus_defaults(SimpleNamespace(kind="events"), 20_000, counts)["epochs"] == expected_epochs
