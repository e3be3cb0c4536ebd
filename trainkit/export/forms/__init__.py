"""This package has each op's ONNX form, which is a function that adds the op's nodes to a graph.

It is called as form(graph, the result's dtype, *the op's arguments), and returns the result's name.
"""

from trainkit.export.forms import elementwise, layers, selection, sequences
from trainkit.export.forms.table import FORMS

__all__ = ["FORMS", "elementwise", "layers", "selection", "sequences"]
