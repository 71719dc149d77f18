"""Python entry points that make one call of the Cython API each."""

from libc.stdint cimport int32_t

cimport fastkm.capi as km

import numpy as np

cdef km.Options options = km.default_options()
options.init, options.tol = km.GIVEN, 0


def fit(const double[:, ::1] X, initial_centers, int max_iter):
    cdef double[:, ::1] centers = initial_centers.copy()
    cdef km.Summary summary
    options.max_iter = max_iter
    if km.fit(&X[0, 0], X.shape[0], X.shape[1], NULL, centers.shape[0], &options,
              &centers[0, 0], NULL, &summary) != km.OK:
        raise ValueError(km.last_error().decode())
    return summary.inertia


def assign(const double[:, ::1] X, const double[:, ::1] centers):
    labels = np.empty(X.shape[0], np.int32)
    cdef int32_t[::1] view = labels
    if km.assign(&X[0, 0], X.shape[0], X.shape[1], &centers[0, 0], centers.shape[0], &options,
                 &view[0]) != km.OK:
        raise ValueError(km.last_error().decode())
    return labels
