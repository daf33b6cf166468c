import numpy as np
import pytest

from karyoflow.cells.sample import sum_runs


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_of_runs_equal_plain_sums_of_slices(dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, 7)).astype(dtype).T
    edges = np.unique(np.r_[0, 1, rng.integers(50, size=9), 50])
    plain = [part.sum(axis=1) for part in np.split(values, edges[1:-1], axis=1)]
    np.testing.assert_allclose(sum_runs(values, edges), np.transpose(plain), atol=1e-5)
