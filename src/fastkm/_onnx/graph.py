"""The ONNX graph that computes labels and distances for fixed centers."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from .._data.scaling import Scaling
from .._data.table import Doubles, Floats

MIN_OPSET = 11
_DIFFERENCES_PER_BLOCK = 1 << 15  # A block's temporary tensors stay in the L2 cache.
_MIN_UNSCALED_MAGNITUDE = 2.0**-400  # Squares of differences between smaller values can underflow.


@dataclass
class GraphBuilder:
    """A list of nodes, whose outputs have unique names that start with `prefix`."""

    prefix: str
    opset: int
    nodes: list[NodeProto] = field(default_factory=list)

    def add(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node and return its output's name. An input is a name or a constant."""
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        output = f"{self.prefix}_{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], output, **attributes))
        return output

    def add_sum(self, values: str, axis: int, keepdims: bool = False) -> str:
        if self.opset < 13:
            return self.add("ReduceSum", values, axes=[axis], keepdims=keepdims)
        return self.add("ReduceSum", values, [axis], keepdims=keepdims)

    def _add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        return self.add("Constant", value=numpy_helper.from_array(array))


def add_prediction(
    graph: GraphBuilder,
    X: str,
    centers: Floats,
    metric: str,
    scaling: Scaling | None,
    omits_nan: bool,
) -> tuple[str, str]:
    """Add the nodes of `predict` and `transform`. Return the labels and the float64 distances."""
    rows = graph.add("Cast", X, to=TensorProto.DOUBLE)
    if scaling is not None:
        rows = graph.add("Div", graph.add("Sub", rows, scaling.mean), scaling.scale)
        if centers.dtype == np.float32:  # As `preprocess_table` rounds them.
            rows = graph.add("Cast", rows, to=TensorProto.FLOAT)
            rows = graph.add("Cast", rows, to=TensorProto.DOUBLE)
    if metric == "cosine":
        # The first division keeps the squares from underflowing.
        rows = graph.add("Div", rows, graph.add_sum(graph.add("Abs", rows), 1, keepdims=True))
        squared_norms = graph.add_sum(graph.add("Mul", rows, rows), 1, keepdims=True)
        rows = graph.add("Div", rows, graph.add("Sqrt", squared_norms))
    is_tiny = metric == "euclidean" and 0 < float(np.abs(centers).max()) < _MIN_UNSCALED_MAGNITUDE
    scale = 2.0**600 if is_tiny else 1.0
    if is_tiny:
        rows = graph.add("Mul", rows, scale)

    costs = _add_costs(graph, rows, centers.astype(np.float64) * scale, metric, omits_nan)

    # A graph cannot raise an error, so a row that `predict` rejects gets the label -1.
    is_valid = graph.add("Less", graph.add_sum(costs, 1), np.inf)
    labels = graph.add("Where", is_valid, graph.add("ArgMin", costs, axis=1, keepdims=0), -1)
    if metric == "cosine":
        return labels, graph.add("Div", costs, 2.0)  # The cost of unit rows is 2 (1 - cos).
    distances = costs if metric == "manhattan" else graph.add("Sqrt", costs)
    return labels, graph.add("Div", distances, scale) if is_tiny else distances


def _add_costs(
    graph: GraphBuilder, rows: str, centers: Doubles, metric: str, omits_nan: bool
) -> str:
    """Return the (n_rows, n_clusters) sums of squared or absolute differences.

    The usual formula with dot products cancels at large offsets. All differences at once would take
    n_rows × n_clusters × n_columns values, so a `Scan` visits equal blocks of zero-padded rows.
    """
    n_clusters, n_columns = centers.shape
    max_block_rows = max(_DIFFERENCES_PER_BLOCK // centers.size, 2)
    n_rows = graph.add("Slice", graph.add("Shape", rows), [0], [1])
    # Div truncates, so an empty input has one block too.
    n_blocks = graph.add("Add", graph.add("Div", graph.add("Sub", n_rows, 1), max_block_rows), 1)
    n_padding_rows = graph.add("Mod", graph.add("Sub", 0, n_rows), n_blocks)
    padded = graph.add("Pad", rows, graph.add("Concat", [0, 0], n_padding_rows, [0], axis=0))
    blocks = graph.add("Reshape", padded, graph.add("Concat", n_blocks, [-1, 1, n_columns], axis=0))

    body = GraphBuilder(f"{graph.prefix}_block", graph.opset)
    block = body.prefix  # Its shape is (block_rows, 1, n_columns).
    differences = body.add("Sub", block, centers)
    if omits_nan:
        differences = body.add("Where", body.add("IsNaN", block), 0.0, differences)
    if metric == "manhattan":
        block_costs = body.add_sum(body.add("Abs", differences), 2)
    else:
        block_costs = body.add_sum(body.add("Mul", differences, differences), 2)
    body_graph = helper.make_graph(
        body.nodes,
        body.prefix,
        [helper.make_tensor_value_info(block, TensorProto.DOUBLE, [None, 1, n_columns])],
        [helper.make_tensor_value_info(block_costs, TensorProto.DOUBLE, [None, n_clusters])],
    )

    costs = graph.add("Scan", blocks, body=body_graph, num_scan_inputs=1)
    return graph.add("Slice", graph.add("Reshape", costs, [-1, n_clusters]), [0], n_rows)
