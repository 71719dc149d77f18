# Fit and assign from Cython, without the GIL. See docs/cython.md.
# The types mirror cpp/bindings/capi.cpp, field for field.

from cpython.pycapsule cimport PyCapsule_Import
from cython cimport floating
from libc.stdint cimport int32_t, uint64_t

cdef enum:  # Status codes of fit and assign. BAD_CELL is an invalid value in X.
    OK, BAD_ARGUMENT, BAD_CELL, NO_MEMORY, FAILED

cdef enum:  # Options.init. GIVEN reads the initial centers from `centers`.
    PLUS_PLUS, RANDOM, GIVEN, HIERARCHICAL, AUTO

cdef enum:  # Options.refine, besides False and True
    REFINE_AUTO = 2

cdef enum:  # Options.metric
    EUCLIDEAN, COSINE, MANHATTAN

cdef enum:  # Summary.stop_reason
    LABELS_STABLE, TOLERANCE, MAX_ITER, TOO_FEW_DISTINCT_ROWS

cdef struct Options:
    uint64_t seed
    Py_ssize_t n_init  # 0 means "auto".
    Py_ssize_t max_iter
    Py_ssize_t n_threads
    double tol
    int init
    int metric
    bint hartigan
    int refine
    int _isa

cdef struct Summary:
    double inertia
    Py_ssize_t n_iter
    int stop_reason

cdef struct _Api:
    int (*defaults)(Options*) noexcept
    const char* (*error)() noexcept nogil
    int (*fit_floats)(const float*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                      const Options*, float*, int32_t*, Summary*) noexcept nogil
    int (*fit_doubles)(const double*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                       const Options*, double*, int32_t*, Summary*) noexcept nogil
    int (*assign_floats)(const float*, Py_ssize_t, Py_ssize_t, const float*, Py_ssize_t,
                         const Options*, int32_t*) noexcept nogil
    int (*assign_doubles)(const double*, Py_ssize_t, Py_ssize_t, const double*, Py_ssize_t,
                          const Options*, int32_t*) noexcept nogil

# A .pxd cannot define a variable in the module that cimports it, so use verbatim C.
cdef extern from *:
    """
    static void* fastkm_api_1 = NULL;
    """
    void* _api "fastkm_api_1"


cdef inline Options default_options() except *:
    """Return the defaults of `fastkm.kmeans`, with seed 0. The first call imports the capsule."""
    global _api
    cdef Options options
    if _api == NULL:
        _api = PyCapsule_Import("fastkm._core._C_API_1", 0)
    if (<_Api*>_api).defaults(&options) != OK:
        raise RuntimeError(last_error().decode("utf-8", "replace"))
    return options


cdef inline const char* last_error() noexcept nogil:
    """Return the error message of this thread's last failed call."""
    if _api == NULL:
        return "this module has not called default_options()"
    return (<_Api*>_api).error()


cdef inline int fit(
    const floating* X, Py_ssize_t n_samples, Py_ssize_t n_features, const double* weights,
    Py_ssize_t n_clusters, const Options* options, floating* centers, int32_t* labels,
    Summary* summary,
) noexcept nogil:
    """Cluster the rows of C-contiguous `X`. `weights`, `labels` and `summary` may be NULL."""
    if _api == NULL:
        return FAILED
    if floating is float:
        return (<_Api*>_api).fit_floats(
            X, n_samples, n_features, weights, n_clusters, options, centers, labels, summary)
    else:
        return (<_Api*>_api).fit_doubles(
            X, n_samples, n_features, weights, n_clusters, options, centers, labels, summary)


cdef inline int assign(
    const floating* X, Py_ssize_t n_samples, Py_ssize_t n_features, const floating* centers,
    Py_ssize_t n_clusters, const Options* options, int32_t* labels,
) noexcept nogil:
    """Write the index of each row's nearest center to `labels`. Ties go to the lowest index."""
    if _api == NULL:
        return FAILED
    if floating is float:
        return (<_Api*>_api).assign_floats(
            X, n_samples, n_features, centers, n_clusters, options, labels)
    else:
        return (<_Api*>_api).assign_doubles(
            X, n_samples, n_features, centers, n_clusters, options, labels)
