"""These functions take a model out of trainkit. Each accepts a module, a checkpoint file or a run folder."""

from trainkit.export.onnx_file import to_onnx
from trainkit.export.weights import to_model_only, to_safetensors

__all__ = ["to_model_only", "to_onnx", "to_safetensors"]
