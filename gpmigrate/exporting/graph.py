"""Builds an ONNX graph from array arithmetic. NumPy's functions work on its values, so formulas can be reused."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import TensorProto, helper, numpy_helper

_OPSETS = {"": 21, "ai.onnx.ml": 4}
_IR_VERSION = 10
_OPERATORS: dict[Any, str] = {
    np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.power: "Pow", np.matmul: "MatMul",
    np.minimum: "Min", np.maximum: "Max", np.absolute: "Abs", np.negative: "Neg", np.floor: "Floor", np.rint: "Round",
    np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.tanh: "Tanh", np.sign: "Sign",
}  # fmt: skip
_COMPARISONS: dict[Any, str] = {
    np.less: "Less", np.less_equal: "LessOrEqual", np.greater: "Greater", np.greater_equal: "GreaterOrEqual",
    np.equal: "Equal",
}  # fmt: skip


def _is_next_to_one(operand: Any) -> bool:
    return isinstance(operand, float) and 0 < abs(operand - 1) < float(np.finfo(np.float32).eps)


def _count_below(edges: np.ndarray, x: "Value") -> Any:
    """A binary search of the rising edges, so that a long list takes no memory for each row."""
    bits = max(len(edges).bit_length(), 1)
    padded = np.append(edges, np.full(2**bits - len(edges), np.inf))
    count = (x > padded[2 ** (bits - 1) - 1]) * 2 ** (bits - 1)
    for step in (2**bit for bit in reversed(range(bits - 1))):
        count = count + (x > (count + (step - 1)).pick(padded)) * step
    return count


_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.trunc: lambda x: np.sign(x) * np.floor(np.abs(x)),
    np.copysign: lambda size, x: np.where(x < 0, -size, size),
    np.round: lambda x, decimals: np.rint(x * 10.0**decimals) / 10.0**decimals,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.searchsorted: _count_below,
}


class Graph:
    """Equal nodes and constants are made only once."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._made: dict[Any, Value] = {}

    def _named(self, key: Any, make: Callable[[str], None]) -> "Value":
        if key not in self._made:
            self._made[key] = Value(self, f"/{len(self._made)}/")
            make(self._made[key].name)
        return self._made[key]

    def constant(self, value: Any, dtype: Any = np.float64) -> "Value":
        if isinstance(value, Value):
            return value
        array = np.asarray(value, dtype=dtype)
        key = (array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest())
        return self._named(key, lambda name: self._constants.append(numpy_helper.from_array(array, name)))

    def node(self, operator: str, *operands: Any, **attributes: Any) -> "Value":
        names = [self.constant(operand).name for operand in operands]
        return self._named(
            (operator, *names, repr(attributes)),
            lambda name: self._nodes.append(helper.make_node(operator, names, [name], **attributes)),
        )

    def input(self, name: str, *, is_text: bool) -> "Value":
        self._inputs.append(
            helper.make_tensor_value_info(name, TensorProto.STRING if is_text else TensorProto.DOUBLE, ["rows"])
        )
        return Value(self, name)

    def output(self, name: str, value: "Value", kind: int = TensorProto.DOUBLE) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))

    def model(self, name: str, metadata: dict[str, str]) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, name or "tariff", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="gpmigrate")
        helper.set_model_props(model, metadata)
        return model


class Value(NDArrayOperatorsMixin):
    """A float64 array in the graph. A comparison gives 1 or 0."""

    def __init__(self, graph: Graph, name: str, condition: "Value | None" = None) -> None:
        self.graph, self.name, self._condition = graph, name, condition

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **_: Any) -> Any:
        if function in _COMPARISONS:
            condition = self.graph.node(_COMPARISONS[function], *operands)
            return Value(self.graph, condition.cast(TensorProto.DOUBLE).name, condition)
        if function in _COMPOSED:
            return _COMPOSED[function](*operands)
        # ONNX Runtime drops a product with a constant that float32 takes for 1. Doubling and halving are exact.
        if function in (np.multiply, np.divide) and any(map(_is_next_to_one, operands)):
            doubled = function(2 * operands[0], 2 * operands[1])
            return doubled / 4 if function is np.multiply else doubled
        return self.graph.node(_OPERATORS[function], *operands)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:
            return self.graph.node("Where", self.graph.constant(arguments[0]).as_condition(), *arguments[1:])
        if function is np.hstack:
            return self.graph.node("Concat", *arguments[0], axis=1)
        return _COMPOSED[function](*arguments, **options)

    def __getitem__(self, index: tuple[slice, Any]) -> "Value":
        """self[:, None], or self[:, columns]."""
        if index[1] is None:
            return self.graph.node("Unsqueeze", self, self.graph.constant([1], np.int64))
        return self.graph.node("Gather", self, self.graph.constant(index[1], np.int64), axis=1)

    def cast(self, kind: int) -> "Value":
        return self.graph.node("Cast", self, to=kind)

    def as_condition(self) -> "Value":
        return self.cast(TensorProto.BOOL) if self._condition is None else self._condition

    def pick(self, table: Any, dtype: Any = np.float64) -> "Value":
        """table[self]"""
        return self.graph.node("Gather", self.graph.constant(table, dtype), self.cast(TensorProto.INT64))

    def pick_in_rows(self, columns: "Value") -> "Value":
        """One cell of each row."""
        return self.graph.node("GatherElements", self, columns[:, None].cast(TensorProto.INT64), axis=1)[:, 0]

    def running_sums(self, from_the_end: bool) -> "Value":
        axis = self.graph.constant(1, np.int64)
        return self.graph.node("CumSum", self, axis, reverse=int(from_the_end), exclusive=int(not from_the_end))

    def sum(self, axis: int) -> "Value":
        return self.graph.node("ReduceSum", self, self.graph.constant([axis], np.int64), keepdims=0)
