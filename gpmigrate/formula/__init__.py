"""A fitted model as a tree of nodes that holds all its own grids and numbers. It needs no torch."""

from gpmigrate.formula.formula import Formula
from gpmigrate.formula.node import Constant, Node, Reference, as_node
from gpmigrate.formula.program import Program

__all__ = ["Constant", "Formula", "Node", "Program", "Reference", "as_node"]
