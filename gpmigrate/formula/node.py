"""The node, and the kinds that Python's operators and NumPy's functions build."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, dataclass_transform

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_ARITHMETIC = (
    np.add, np.subtract, np.multiply, np.divide, np.power, np.minimum, np.maximum,
    np.negative, np.absolute, np.floor, np.exp, np.log, np.sqrt,
)  # fmt: skip
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal)
FUNCTIONS: dict[str, np.ufunc] = {function.__name__: function for function in (*_ARITHMETIC, *_COMPARISONS)}
_NEUTRAL = {"add": 0.0, "multiply": 1.0}


class Values(dict["Node", Any]):
    """What has been computed so far: NumPy arrays, or values of an ONNX graph."""

    def __init__(self, levels: Any, definitions: Mapping["Reference", "Node"]) -> None:
        self.levels, self.definitions = levels, definitions  # `levels[column]` is one input's level in each row


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        array = np.array(value, dtype=np.float64 if value.dtype.kind == "f" else np.int64, order="C")
        array.flags.writeable = False
        return array
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    return value.item() if isinstance(value, np.generic) else value


def fingerprint(array: np.ndarray) -> str:
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.data).hexdigest()}"


@dataclass_transform(frozen_default=True, eq_default=False)
class Node(NDArrayOperatorsMixin):
    """A subclass is a frozen dataclass. Its fields are nodes, arrays, JSON scalars, or tuples of these.

    Nodes of equal content are equal, so `==` builds no node: use `np.equal`.
    """

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self) -> None:
        vars(self).update({name: _frozen(value) for name, value in vars(self).items()})
        children: list[Node] = []

        def visit(child: Node) -> bytes:
            children.append(child)
            return child._digest

        content = repr((type(self).__name__, self.encoded(visit, fingerprint)))
        self._digest: bytes
        self.children: tuple[Node, ...]
        vars(self).update(children=tuple(children), _digest=hashlib.sha256(content.encode()).digest())

    @property
    def needs(self) -> tuple["Node", ...]:
        """The children that are computed before it. It evaluates any others itself."""
        return self.children

    def compute(self, of: Values) -> Any:
        """The node's meaning, given `of[child]`, in functions that work for NumPy and ONNX alike.

        It has one row for each policy, or is a scalar. It must not change its children's arrays.
        """
        raise NotImplementedError

    def encoded(self, node: Callable[["Node"], Any], array: Callable[[np.ndarray], Any]) -> dict[str, Any]:
        """The fields as plain data, with something else in place of each node and array."""

        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return list(map(plain, value))
            return node(value) if isinstance(value, Node) else array(value) if isinstance(value, np.ndarray) else value

        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}  # type: ignore[arg-type]

    def rebuilt(self, child: Callable[["Node"], "Node"]) -> "Node":
        """The same node on other children."""
        return type(self)(**self.encoded(child, lambda array: array))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._digest == other._digest

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._digest)

    def __array__(self) -> np.ndarray:
        raise TypeError("a node has no numbers until a Program evaluates it")

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **_: Any) -> Any:
        if method != "__call__" or function.__name__ not in FUNCTIONS:
            return NotImplemented
        nodes = tuple(map(as_node, operands))
        if function.__name__ in _NEUTRAL and (neutral := Constant(_NEUTRAL[function.__name__])) in nodes:
            return nodes[1 - nodes.index(neutral)]
        if len(numbers := [node.value for node in nodes if isinstance(node, Constant)]) == len(nodes):
            return Constant(float(function(*numbers)))
        return Operation(function.__name__, nodes)

    def __array_function__(self, function: Any, types: Any, arguments: Sequence[Any], options: Any) -> Any:
        if function is np.clip:
            return np.minimum(np.maximum(arguments[0], arguments[1]), arguments[2])
        if function is not np.where:
            return NotImplemented
        condition, result, otherwise = map(as_node, arguments)
        if isinstance(otherwise, Cases):
            return Cases((condition, *otherwise.conditions), (result, *otherwise.results), otherwise.otherwise)
        return Cases((condition,), (result,), otherwise)


def as_node(value: Any) -> Node:
    """A number as a constant. Type checkers also need this for what NumPy's functions make of nodes."""
    return value if isinstance(value, Node) else Constant(float(value))


class Constant(Node):
    value: float

    def compute(self, of: Values) -> Any:
        return np.float64(self.value)


class Operation(Node):
    """One of `FUNCTIONS`. A comparison gives 1 or 0."""

    function: str
    operands: tuple[Node, ...]

    def compute(self, of: Values) -> Any:
        function = FUNCTIONS[self.function]
        result = function(*(of[operand] for operand in self.operands))
        return result * 1.0 if function in _COMPARISONS else result


class Quotient(Node):
    """0 where the denominator is 0, as for a premium that nobody lives to pay."""

    numerator: Node
    denominator: Node

    def compute(self, of: Values) -> Any:
        return np.where(of[self.denominator], of[self.numerator] / of[self.denominator], 0.0)


class Cases(Node):
    """The result of the first condition that is not 0."""

    conditions: tuple[Node, ...]
    results: tuple[Node, ...]
    otherwise: Node

    def compute(self, of: Values) -> Any:
        chosen = of[self.otherwise]
        for condition, result in zip(self.conditions[::-1], self.results[::-1], strict=True):
            chosen = np.where(of[condition], of[result], chosen)
        return chosen


class Reference(Node):
    """A named value of the formula: an output, or a `part` of it on the way there."""

    name: str
    part: str = ""

    @staticmethod
    def unrounded(output: str) -> "Reference":
        return Reference(output, "unrounded")

    def compute(self, of: Values) -> Any:
        return of[of.definitions[self]]
