"""Writes a torch module as an ONNX model. Every export goes through it."""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from rooms.errors import InputError

OPSET = 17


def to_onnx(
    module: torch.nn.Module,
    inputs: Mapping[str, np.ndarray],
    outputs: Sequence[str],
    metadata: Mapping[str, str] | None = None,
) -> bytes:
    """Trace `module` and return the serialised model. The first axis of every input and output is a batch of any size.

    Args:
        inputs: an example batch of at least two rows for each argument of `forward`, by name and in order.
            An input that the trace never reads is left out of the model.
        outputs: a name for each result of `forward`.
        metadata: stored as the model's `metadata_props`.
    """
    try:
        import onnx
    except ImportError:
        raise InputError("this needs ONNX: in the checkout, run pip install '.[onnx]'") from None
    file = io.BytesIO()
    # The tracing exporter is deprecated, but needs no further package and takes a tenth of the time.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(value[:2]) for value in inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "n"} for name in (*inputs, *outputs)},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.set_model_props(model, dict(metadata or {}))
    return model.SerializeToString()
