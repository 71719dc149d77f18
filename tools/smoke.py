"""Check an installed fastkm: data files, thread limits, instruction sets and concurrent fits."""

import os
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import numpy as np
from threadpoolctl import threadpool_limits

import fastkm
from fastkm import _core

fastkm.show_config()
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    assert not sys._is_gil_enabled(), "importing fastkm has enabled the GIL"
with threadpool_limits(1):
    assert _core.get_allowed_threads() == 1, "threadpoolctl does not limit this build"
for name in ("capi.pxd", "py.typed", "_core.pyi", "_report/report.html", "_report/style.css"):
    assert (files("fastkm") / name).is_file(), f"{name} is missing"

X = np.random.default_rng(0).normal(size=(5000, 20))
centers = set()
for isa in _core.ISAS:
    os.environ["FASTKM_ISA"] = isa
    model = fastkm.KMeans(n_clusters=120, random_state=0).fit(X)
    distances = ((X[:, None] - model.cluster_centers_) ** 2).sum(axis=2)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    centers.add(model.cluster_centers_.tobytes())
assert len(centers) == 1, "cluster_centers_ differs between instruction sets"

with ThreadPoolExecutor(4) as pool:
    for result in pool.map(lambda _: fastkm.kmeans(X, 120, random_state=0), range(8)):
        np.testing.assert_array_equal(result.labels, model.labels_)
