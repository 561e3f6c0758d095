"""Writing an ONNX graph as ordinary expressions."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper


class Value(str):
    """The name of a tensor in a graph."""

    __slots__ = ()


class Graph:
    """`graph.Add(a, b)` adds that operator's node, and gives its output.

    An input that is not a `Value` becomes a constant: float64, int64, bool or text, as in NumPy.
    """

    def __init__(self, parent: "Graph | None" = None) -> None:
        self._names: Iterator[int] = parent._names if parent else itertools.count()
        self._constants: list[Any] = parent._constants if parent else []
        self._is_root = parent is None
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return lambda *inputs, **attributes: self.add_node(operator, inputs, 1, **attributes)[0]

    def add_node(
        self, operator: str, inputs: Sequence[Any], output_count: int, **attributes: Any
    ) -> list[Value]:
        """Add a node with any number of outputs."""
        names = [self._make_name() for _ in range(output_count)]
        input_names = [
            part if isinstance(part, Value) else self._add_constant(part) for part in inputs
        ]
        self._nodes.append(helper.make_node(operator, input_names, names, **attributes))
        return names

    def add_input(self, dtype: Any, shape: Sequence[Any] | None, name: str = "") -> Value:
        """Declare the next input."""
        value = Value(name) or self._make_name()
        self._inputs.append(helper.make_tensor_value_info(value, get_element_type(dtype), shape))
        return value

    def add_output(
        self, value: Value, dtype: Any, shape: Sequence[Any] | None, name: str = ""
    ) -> None:
        """Declare the next output."""
        name = name or self._make_name()
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, get_element_type(dtype), shape))

    def add_loop(
        self, iteration_count: Any, step: Callable[..., Sequence[Value]], *carried: Value
    ) -> list[Value]:
        """Repeat `step(graph, iteration, *carried)`, which returns float64 values.

        The first results are the loop-carried values. Any others are stacked along a new axis 0.
        """
        body = Graph(self)
        iteration, is_running = body.add_input(np.int64, ()), body.add_input(bool, ())
        body.add_output(is_running, bool, ())
        results = step(body, iteration, *(body.add_input(float, None) for _ in carried))
        for result in results:
            body.add_output(result, float, None)
        return self.add_node(
            "Loop", (iteration_count, True, *carried), len(results), body=body.build()
        )

    def cast(self, value: Value, dtype: Any) -> Value:
        """`value` as another type."""
        return self.Cast(value, to=get_element_type(dtype))

    def sum(self, value: Value, axis: int, keepdims: bool = False) -> Value:
        """The sum along an axis."""
        return self.ReduceSum(value, [axis], keepdims=int(keepdims))

    def normalise_rows(self, X: Value) -> Value:
        """Each row at unit length. A row of zeros stays as it is."""
        norms = self.Sqrt(self.sum(self.Mul(X, X), 1, keepdims=True))
        return self.Div(X, self.Where(self.Greater(norms, 0.0), norms, 1.0))

    def build(self) -> GraphProto:
        """The graph. The root graph stores all constants, which are in scope in its loops."""
        constants = self._constants if self._is_root else []
        return helper.make_graph(
            self._nodes, self._make_name(), self._inputs, self._outputs, constants
        )

    def _make_name(self) -> Value:
        return Value(f"jaxsmo/{next(self._names)}")

    def _add_constant(self, values: Any) -> Value:
        array, name = np.asarray(values), self._make_name()
        array = array.astype(object) if array.dtype.kind == "U" else array
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def get_element_type(dtype: Any) -> int:
    """The ONNX element type of a NumPy dtype. All string dtypes map to STRING."""
    dtype = np.dtype(dtype)
    return helper.np_dtype_to_tensor_dtype(np.dtype(object) if dtype.kind == "U" else dtype)
