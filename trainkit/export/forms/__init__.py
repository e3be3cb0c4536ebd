"""Each op's ONNX form: form(graph, the result's dtype, *the op's arguments) gives the result's name."""

from trainkit.export.forms import elementwise, layers, selection
from trainkit.export.forms.table import FORMS

__all__ = ["FORMS", "elementwise", "layers", "selection"]
