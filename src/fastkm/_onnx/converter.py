"""The two functions that skl2onnx needs for an estimator."""

from typing import Any

from onnx import helper
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    guess_proto_type,
)
from skl2onnx.common.utils import check_input_and_output_numbers, check_input_and_output_types
from sklearn.utils.validation import check_is_fitted

from .._utils.validation import check_distance
from .graph import MIN_OPSET, GraphBuilder, add_prediction


def set_output_types(operator: Any) -> None:
    """Check the input, and declare the outputs that scikit-learn's `KMeans` has."""
    estimator = operator.raw_operator
    check_is_fitted(estimator, "cluster_centers_")
    check_input_and_output_numbers(operator, input_count_range=1, output_count_range=2)
    check_input_and_output_types(operator, [FloatTensorType, DoubleTensorType, Int64TensorType])
    (X,), (labels, distances) = operator.inputs, operator.outputs
    n_clusters, n_columns = estimator.cluster_centers_.shape
    if X.get_second_dimension() not in (None, n_columns):
        raise ValueError(
            f"the ONNX input has {X.get_second_dimension()} columns, but "
            f"{type(estimator).__name__} was fitted on {n_columns}"
        )
    distance_type = DoubleTensorType if isinstance(X.type, DoubleTensorType) else FloatTensorType
    labels.type = Int64TensorType([X.get_first_dimension()])
    distances.type = distance_type([X.get_first_dimension(), n_clusters])


def convert_estimator(scope: Any, operator: Any, container: Any) -> None:
    """Add the estimator's nodes to skl2onnx's `container`."""
    estimator, opset = operator.raw_operator, container.target_opset
    if opset < MIN_OPSET:
        raise ValueError(f"target_opset must be at least {MIN_OPSET} for fastkm, got {opset}")
    metric = check_distance(estimator.metric).name
    graph = GraphBuilder(scope.get_unique_variable_name("fastkm"), opset)
    results = add_prediction(
        graph,
        operator.inputs[0].full_name,
        estimator.cluster_centers_,
        metric,
        estimator._scaling,
        omits_nan=estimator.nan_policy == "omit" and metric == "euclidean",
    )
    for result, output in zip(results, operator.outputs, strict=True):
        graph.add("Cast", result, to=guess_proto_type(output.type))
        graph.nodes[-1].output[0] = output.full_name
    for node in graph.nodes:
        attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        inputs, outputs = list(node.input), list(node.output)
        container.add_node(
            node.op_type, inputs, outputs, op_version=opset, name=node.name, **attributes
        )
