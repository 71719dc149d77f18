"""The trees of the linkages, compared with SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from fastkm import _core
from fastkm._runtime.config import make_resources


def compute_tree(distances, n_rows, name):
    linkage = getattr(_core.Linkage, name)
    return _core.compute_linkage(distances.copy(), n_rows, linkage, make_resources(0, 1))


@pytest.mark.parametrize("n_rows", [2, 3, 17, 150])
@pytest.mark.parametrize("name", _core.Linkage.__members__)
def test_tree_equals_scipy(name, n_rows):
    distances = pdist(np.random.default_rng(n_rows).lognormal(size=(n_rows, 3)))

    expected = hierarchy.linkage(distances, name)

    assert_allclose(compute_tree(distances, n_rows, name), expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["single", "complete", "average", "weighted", "ward"])
def test_ties_are_resolved_as_in_scipy(name, seed):
    distances = pdist(np.random.default_rng(seed).integers(5, size=(120, 3)))

    expected = hierarchy.linkage(distances, name)

    assert_array_equal(compute_tree(distances, 120, name)[:, :2], expected[:, :2])


@pytest.mark.parametrize("name", ["centroid", "median"])
def test_each_merge_on_tied_data_joins_a_closest_pair(name):
    X = np.random.default_rng(0).integers(5, size=(60, 3)).astype(float)
    centers, sizes = dict(enumerate(X)), dict.fromkeys(range(len(X)), 1)

    for step, (a, b, height, size) in enumerate(compute_tree(pdist(X), len(X), name)):
        assert height == pytest.approx(pdist([*centers.values()]).min(), abs=1e-7)
        pair = centers.pop(a), centers.pop(b)
        assert height == pytest.approx(pdist(pair)[0], abs=1e-7)
        weights = (sizes[a], sizes[b]) if name == "centroid" else None
        centers[len(X) + step], sizes[len(X) + step] = np.average(pair, 0, weights), size
