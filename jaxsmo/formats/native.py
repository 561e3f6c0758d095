"""The native model format: a .npz of arrays and one JSON header. See docs/files.md."""

import dataclasses
import json
from typing import IO, Any

import numpy as np

from jaxsmo.data.matrices import is_sparse
from jaxsmo.data.scaling import Scaling
from jaxsmo.data.tables.numbers import looks_numeric
from jaxsmo.data.tables.schema import Schema
from jaxsmo.errors import InputError
from jaxsmo.kernels.base import Kernel
from jaxsmo.model.fitted import FittedModel
from jaxsmo.problems.formulations import VARIATION_FIELDS, Formulation
from jaxsmo.problems.parameters import Settings, validate_settings
from jaxsmo.problems.problem import Status

VERSION = 3

ARRAY_NAMES = (
    *("coef", "bias", "objective", "gap", "steps", "support", "vector_classes"),
    *("platt", "nonconformities"),
)


def describe_settings(settings: Settings) -> dict[str, Any]:
    """A formulation or kernel as its name and fields."""
    if type(settings) not in Settings.by_name().values():
        raise InputError(
            "a model with a kernel function or a user-defined kernel or formulation "
            f"({type(settings).__name__}) cannot be saved: the file stores no code; pickle it"
        )
    values = {field: value for field, value in vars(settings).items() if value is not None}
    if isinstance(settings, Formulation) and not settings.has_l1_penalty:
        omitted = ("penalty",) if settings.variation else VARIATION_FIELDS
        values = {field: value for field, value in values.items() if field not in omitted}
    return {"name": settings.name} | {field: np.asarray(v).tolist() for field, v in values.items()}


def _build_settings(fields: dict[str, Any], base_class: Any) -> Any:
    """The inverse of `describe_settings`."""
    name = fields.pop("name")
    fields = {field: np.array(v) if isinstance(v, list) else v for field, v in fields.items()}
    return validate_settings(base_class.by_name()[name](**fields), base_class, name)


def write_native(model: FittedModel, stream: IO[bytes]) -> None:
    """Write a model."""
    arrays = _collect_arrays(model)
    header = {
        "format": "jaxsmo",
        "version": VERSION,
        "arrays": list(arrays),
        "svm": describe_settings(model.svm),
        "kernel": describe_settings(model.kernel),
        "status": Status(int(model.status)).name,
        "multiclass": model.multiclass,
        "reduced": model.reduced,
        "support_count": model.support_count,
        "labels": model.labels,
        "targets": model.targets,
        "rows": model.rows,
        "columns": None if model.input_schema.is_sparse else model.columns,
        "unit_rows": bool(model.scaling and model.scaling.factor is None),
        "features": model.vectors.shape[1],
        "precision": model.precision,
        "target_scale": model.target_scale,
        "positive": model.positive,
        "threshold": model.threshold,
        "schema": model.schema and model.schema.to_json(),
        "baseline": model.baseline,
    }
    try:
        text = json.dumps(header).encode("ascii")
    except TypeError:
        raise InputError(
            "only a model whose labels are text, numbers or booleans can be saved"
        ) from None
    np.savez(stream, header=text, **arrays)


def _collect_arrays(model: FittedModel) -> dict[str, Any]:
    arrays = {name: getattr(model, name) for name in ARRAY_NAMES}
    vectors = model.vectors
    if is_sparse(vectors):
        arrays |= {"values": vectors.data, "indices": vectors.indices, "pointers": vectors.indptr}
    else:
        arrays["vectors"] = vectors
    if model.scaling:
        arrays |= {f"scaling_{name}": part for name, part in model.scaling._asdict().items()}
    return {name: np.asarray(array) for name, array in arrays.items() if array is not None}


def read_native(source: str, arrays: dict[str, np.ndarray]) -> FittedModel:
    """The model in a file's arrays. Malformed input raises KeyError, TypeError or ValueError."""
    header = json.loads(arrays["header"].item()) if "header" in arrays else {}
    if "header" not in arrays or header["format"] != "jaxsmo":
        raise InputError(f"{source} is not a jaxsmo model, or is damaged")
    if header["version"] > VERSION:
        raise InputError(
            f"{source} is in model format {header['version']}, and this jaxsmo reads up to "
            f"{VERSION}: upgrade jaxsmo"
        )
    vectors = arrays.get("vectors")
    if vectors is None:
        import scipy.sparse

        parts = arrays["values"], arrays["indices"], arrays["pointers"]
        vectors = scipy.sparse.csr_array(parts, (len(arrays["support"]), header["features"]))
        vectors.check_format()
    scaling: Any = [arrays.get(f"scaling_{name}") for name in Scaling._fields]
    header = {
        key: tuple(value) if isinstance(value, list) else value for key, value in header.items()
    }
    if header.get("targets") and header["svm"]["name"] == "svr":  # each target may have its default
        header["svm"].setdefault("epsilon", None)
    model = FittedModel(
        svm=_build_settings(header["svm"], Formulation),
        kernel=_build_settings(header["kernel"], Kernel),
        vectors=vectors,
        status=Status[header["status"]],
        scaling=Scaling(*scaling)
        if "scaling_factor" in arrays or header.get("unit_rows")
        else None,
        labels=header["labels"],
        targets=header.get("targets"),
        rows=header["rows"],
        columns=header["columns"],
        precision=header["precision"],
        multiclass=header["multiclass"] if header["version"] > 1 else "ovo",
        coefs=np.atleast_2d(arrays["coef"]),
        residuals=None,
        reduced=header.get("reduced"),
        support_count=header.get("support_count"),
        target_scale=header.get("target_scale"),
        positive=header.get("positive"),
        baseline=header.get("baseline"),
        threshold=float(header.get("threshold", 0)),
        biases=np.atleast_1d(arrays["bias"]),
        step_counts=np.atleast_1d(arrays["steps"]),
        objective=arrays["objective"][()],
        gap=arrays["gap"][()],
        support=arrays["support"],
        vector_classes=arrays.get("vector_classes"),
        platt=arrays.get("platt"),
        nonconformities=arrays.get("nonconformities"),
    )
    # Format 1 does not list its arrays, so they are compared with those that the model uses.
    expected = {"header", *(header["arrays"] if header["version"] > 1 else _collect_arrays(model))}
    if mismatched := expected ^ arrays.keys():
        raise ValueError(f"the array {min(mismatched)!r} is missing or misnamed")
    schema = header["schema"]
    return model.with_schema(_migrate_schema(schema, header["version"])) if schema else model


def _migrate_schema(fields: dict[str, Any], version: int) -> Schema:
    """A schema of any format version, as the current one."""
    if version == VERSION:
        return Schema.from_json(fields)
    options = json.loads(fields.get("options", "{}"))
    declared_names = ",".join(options.get("categorical") or ()).split(",")
    for column in (*(fields["columns"] or ()), *fields.get("ids", ())):
        # Formats 1 and 2 have no kind. Their date order "ymd" means that no cell depended on it.
        date_order, column["categories"] = column.pop("dates", None), column["categories"] or ()
        column["kind"] = "category" if column["categories"] else "date" if date_order else "number"
        column["date_order"] = None if date_order == "ymd" else date_order
        column["is_declared"] = bool(
            {column["name"] or None, str(column["place"] + 1)} & set(declared_names)
        )
    schema = Schema.from_json(fields)
    if version > 1:
        return schema
    # Format 1 has a category such as 007 under the name 7, and `similar` only among its options.
    names = (name for column in schema.columns or () for name in column.categories)
    is_merged = options.get("similar") == "merge" or any(map(looks_numeric, names))
    return dataclasses.replace(schema, similar="merge" if is_merged else "error")
