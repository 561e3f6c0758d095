"""Model files: `save` and `load`."""

import contextlib
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxsmo import files
from jaxsmo.errors import InputError
from jaxsmo.formats.liblinear import read_liblinear_model, write_liblinear_model
from jaxsmo.formats.libsvm import read_libsvm_model, write_libsvm_model
from jaxsmo.formats.native import read_native, write_native
from jaxsmo.formats.onnx import write_onnx
from jaxsmo.formats.text_format import sort_binary_labels
from jaxsmo.formats.validation import validate_model
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.model import Model
from jaxsmo.model.weights import drop_large_vectors, drop_vectors
from jaxsmo.problems.problem import Status

WRITERS = {
    "npz": write_native,
    "libsvm": write_libsvm_model,
    "liblinear": write_liblinear_model,
    "onnx": write_onnx,
}
TEXT_READERS = {b"svm_type": read_libsvm_model, b"solver_type": read_liblinear_model}


def save(
    model: Any, path: files.PathLike, format: str | None = None, vectors: bool | None = None
) -> str:
    """Write a model. If the write fails, an existing file at `path` is unchanged.

    A model that has not converged replaces only another such model. If `path` is any other file,
    such as prod.npz, the model is written to prod.partial.npz, with a warning.

    Args:
        model: a model from `fit` or `train`, or a fitted estimator from `jaxsmo.sklearn`.
        path: where to write it.
        format: "npz" (native), "libsvm" or "liblinear" for that library's text, or "onnx".
            By default it is the one that the path's extension names, or else "npz".
        vectors: whether a linear model keeps its support vectors, which `resume` needs, or only w.
            By default an "npz" keeps them if they take under 1 MB or less than w, or if the model
            is unfinished. LIBLINEAR's text never does.

    Returns:
        The path that was written.

    Raises:
        InputError: if the format cannot hold the model, or the file cannot be written.

    Example:
        >>> jaxsmo.save(jaxsmo.fit(X, y), "model.npz")
        'model.npz'
    """
    model = _extract_fitted_model(model)
    format = choose_format(path, format, list(WRITERS))
    if format != "npz" and is_unfinished(model):
        raise InputError(
            f"cannot export the model: it has not converged ({model.diagnosis}), and "
            f'format={format!r} does not record that; use format="npz"'
        )
    if vectors is None:
        model = drop_large_vectors(model) if format == "npz" and not is_unfinished(model) else model
    elif not vectors:
        model = drop_vectors(model)
    elif format == "liblinear" or model.reduced == "weights":
        container = "LIBLINEAR's format" if format == "liblinear" else "this model"
        raise InputError(f"vectors=True cannot be used: {container} holds only w")
    output_path = _choose_output_path(model, os.fspath(path))
    with files.open_atomic(output_path) as stream:
        WRITERS[format](model, stream)
    if output_path != os.fspath(path):
        message = f"{path} is kept as it was; the unfinished model is in {output_path}"
        warnings.warn(message, stacklevel=2)
    return output_path


def choose_format(path: files.PathLike, format: str | None, allowed: list[str]) -> str:
    """`format` if given, else the format of the path's extension, else `allowed[0]`."""
    if format is not None and format not in allowed:
        raise InputError(f"format must be one of {', '.join(allowed)}; not {format!r}")
    files.check_extension(
        path, [f".{name}" for name in ([format] if format else allowed)], "the model"
    )
    extension_format = files.get_extension(path)[1:]
    return format or (extension_format if extension_format in allowed else allowed[0])


def check_native_path(path: files.PathLike, inputs: Iterable[files.PathLike | None]) -> None:
    """Raise InputError if a model cannot be saved to `path` as .npz. Call it before training."""
    if (name := files.get_extension(path)[1:]) in WRITERS and name != "npz":
        raise InputError(
            f"cannot write {path}: save the model as .npz, and then use `jaxsmo export`"
        )
    choose_format(path, None, ["npz"])
    files.check_output(path, inputs)


def load(path: files.PathLike) -> FittedModel:
    """Read a model.

    Args:
        path: a file in jaxsmo's format, or in LIBSVM's or LIBLINEAR's text, detected by content.

    Returns:
        The `FittedModel`.

    Raises:
        InputError: if the file is not a model, or is damaged.

    Example:
        >>> path = jaxsmo.save(jaxsmo.fit(X, y), "model.npz")
        >>> jaxsmo.load(path).classes.tolist()
        [-1, 1]
    """
    data, source = files.read_bytes(path), files.describe_path(path)
    try:
        if files.is_archive(data):
            return validate_model(read_native(source, files.decode_arrays(data, source)))
        for first_key, read in TEXT_READERS.items():
            if first_key in data[:16]:
                model = read(source, files.decode_lines(data, source)[:])
                return sort_binary_labels(validate_model(model))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        reason = f"{type(error).__name__}: {error}"
        raise InputError(f"{source} is a damaged model file ({reason})") from None
    raise InputError(
        f"{source} is not a model: it is neither jaxsmo's .npz nor LIBSVM's or LIBLINEAR's text"
    )


def is_unfinished(model: FittedModel) -> bool:
    """Whether the solve stopped before it met its stopping rule."""
    return bool(model.status > Status.FINISHED)


def _extract_fitted_model(source: Any) -> FittedModel:
    """The `FittedModel` of a model or of a fitted estimator."""
    model = getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise InputError(
            "save(model, path): model must be a Model or a fitted jaxsmo estimator, not a "
            f"{type(source).__name__}"
        )
    if getattr(source, "break_ties", False) and len(model.biases) > 1:
        raise InputError(
            "cannot save an estimator with break_ties=True: a saved model gives a tied vote to "
            "the earliest class; save its model_ to accept that"
        )
    return FittedModel.of(model)


def _choose_output_path(model: FittedModel, path: str) -> str:
    """`path`, unless an unfinished model would replace anything but another unfinished model."""
    if not is_unfinished(model) or not files.would_erase_data(path):
        return path
    with contextlib.suppress(InputError):  # a file that is not a readable model is kept too
        if is_unfinished(load(Path(path))):
            return path
    return files.find_unused_path(Path(path).with_stem(f"{Path(path).stem}.partial"))
