"""Export to ONNX, to predict without JAX. docs/small-models.md gives the inputs and outputs."""

from importlib.util import find_spec
from typing import IO

from jaxsmo.errors import InputError
from jaxsmo.model.fitted import FittedModel


def write_onnx(model: FittedModel, stream: IO[bytes]) -> None:
    """Write a model. `onnx` is an optional dependency, so it is imported here."""
    if not find_spec("onnx"):
        raise InputError('export to ONNX needs the onnx package: pip install "jaxsmo[onnx]"')
    from jaxsmo.formats.onnx.writer import write_model

    write_model(model, stream)
