"""Registration of the estimators with skl2onnx."""


def register_onnx_converters() -> None:
    """Add `KMeans` and `MiniBatchKMeans` to skl2onnx's table of converters.

    `skl2onnx.to_onnx` exports these estimators without this call. It is needed only by code that
    looks them up in that table, or that passes the ``gemm`` option of scikit-learn's `KMeans`,
    which is then accepted and has no effect. It requires the ``onnx`` extra.

    Examples
    --------
    >>> register_onnx_converters()
    """
    from skl2onnx import update_registered_converter

    from ._estimators import KMeans, MiniBatchKMeans
    from ._onnx.converter import convert_estimator, set_output_types

    for estimator_class in (KMeans, MiniBatchKMeans):
        update_registered_converter(
            estimator_class,
            f"Fastkm{estimator_class.__name__}",
            set_output_types,
            convert_estimator,
            options={"gemm": [True, False]},
        )
