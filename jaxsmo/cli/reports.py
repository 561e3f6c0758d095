"""The commands' reports as plain data. `--json` prints them, and `display` formats them."""

import itertools
import math
from typing import Any

import numpy as np

from jaxsmo.compression.compress import Compression
from jaxsmo.data.examples import Examples
from jaxsmo.formats.native import describe_settings
from jaxsmo.kernels.standard import Linear
from jaxsmo.model.fitted import FittedModel
from jaxsmo.model.terms import find_top_terms
from jaxsmo.model_selection.evaluation_report import Report
from jaxsmo.model_selection.results import Search, Trial
from jaxsmo.problems.formulations import CSVC
from jaxsmo.problems.multiclass import list_pairs
from jaxsmo.problems.problem import Status
from jaxsmo.solvers.simplified import NEAR_BOUND

MAX_WEIGHT_COUNT = 200_000  # terms of w in a report
COLUMN_KINDS = {
    "numbers": "number",
    "dates": "date",
    "durations": "duration",
    "categories": "category",
    "texts": "text",
    "vectors": "vector",
}


def build_data_report(examples: Examples, task: str) -> Report:
    """The data file's size, columns and classes."""
    report: Report = {
        "file": examples.source,
        "rows": examples.X.shape[0],
        "features": examples.X.shape[1],
        "label": examples.label_source,
        "dropped": int((~examples.kept).sum()),
    }
    columns = examples.schema.columns or ()
    report["ids"] = [column.name or f"column {column.index + 1}" for column in examples.schema.ids]
    for key, kind in COLUMN_KINDS.items():
        report[key] = [
            column.title for column in columns if column.kind == kind and examples.origin == "table"
        ]
    report |= {"unused": list(examples.unused_columns), "notes": list(examples.notes)}
    if examples.classes and examples.y is not None and task == "classification":
        report |= {"classes": examples.classes, "class_rows": examples.y.sum(axis=0).tolist()}
    elif task == "classification" and examples.y is not None:
        labels, counts = np.unique(examples.y, return_counts=True)
        report |= {"classes": labels.tolist(), "class_rows": counts.tolist()}
    return report


def build_status_report(model: FittedModel) -> Report:
    """How the solve ended."""
    return {"converged": bool(model.converged), "status": Status(model.status).name.lower()}


def build_model_report(model: FittedModel) -> Report:
    """The settings, how the solve ended, the bias and w."""
    report: Report = {
        "svm": describe_settings(model.svm),
        "kernel": describe_settings(model.kernel),
        "classes": model.labels,
        "scaled": model.scaling is not None,
        "scaled_columns": _list_scaled_columns(model),
        "unit_rows": bool(model.scaling and model.scaling.factor is None),
        "terms": list_terms(find_top_terms(model)),
        "target_scale": model.target_scale,
        "positive": model.positive,
        "threshold": model.threshold,
        "multiclass": model.multiclass,
        "probabilities": model.platt is not None,
        "has_intervals": model.nonconformities is not None,
        "targets": model.targets,
        "objective": float(model.objective),
        "gap": float(model.gap),
        "linear": isinstance(model.kernel, Linear),
        "dtype": model.precision,
        **build_status_report(model),
        "n_support": None if model.n_support is None else int(model.n_support),
        "reduced": model.reduced,
        "bias": np.asarray(model.bias).tolist(),
    }
    if model.labels and model.multiclass != "ovo":
        report["pairs"] = [[None, label] for label in model.labels]
    elif model.labels and len(model.labels) > 2:
        report["pairs"] = [
            [model.labels[a], model.labels[b]] for a, b in list_pairs(len(model.labels))
        ]
    if model.svm.has_l1_penalty:
        report["nonzero_weights"] = int((model.weight_matrix != 0).sum())
    term_count = (
        model.features if isinstance(model.kernel, Linear) else math.comb(model.features + 2, 2)
    )
    is_small = term_count * np.size(model.bias) <= MAX_WEIGHT_COUNT
    if model.has_w and is_small and not model.input_schema.has_text:
        report |= {"w": model.w.tolist(), "w_terms": _name_weights(model)}
    return report


def list_terms(by_column: dict[str, dict[Any, list[str]]]) -> list[Report]:
    """An entry for each text column and class, with its most important terms."""
    return [
        {"column": column, "class": label, "terms": terms}
        for column, by_class in by_column.items()
        for label, terms in by_class.items()
    ]


def list_free_support(model: FittedModel, examples: Examples, weights: np.ndarray) -> Report:
    """The textbook's list: each row, from 0, whose α is strictly between 0 and C."""
    has_one_machine = len(model.biases) == 1 and not model.reduced
    if (
        not (has_one_machine and isinstance(model.svm, CSVC))
        or model.svm.squared
        or examples.schema.has_text
    ):
        return {}
    upper_bounds = model.svm.C * weights[model.support]
    tolerance = NEAR_BOUND * min(model.alpha.max(initial=0), 1)
    is_free = (tolerance < model.alpha) & (model.alpha < upper_bounds - tolerance)
    rows = np.flatnonzero(examples.kept)[model.support[is_free]]
    entries = zip(rows.tolist(), model.alpha[is_free].tolist(), strict=True)
    return {"free_support": [{"i": i, "alpha": alpha} for i, alpha in entries]}


def build_compression_report(full: FittedModel, result: Compression) -> Report:
    """The two models' sizes, and their agreement."""
    by_class = [
        {"label": label, "agreement": value} for label, value in result.class_agreement.items()
    ]
    return build_status_report(result.model) | {
        "full_vectors": len(full.support),
        "vectors": len(result.model.support),
        "compressed": len(result.model.support) < len(full.support),
        "agreement": result.agreement,
        "class_agreement": by_class,
        "held_out": result.held_out,
    }


def build_search_report(search: Search) -> Report:
    """The trials, best first."""

    def build_trial_report(trial: Trial) -> Report:
        weight: Any = trial.class_weight or "none"
        if not isinstance(weight, str):
            weight = ",".join(f"{label}={value:g}" for label, value in weight.items())
        return {
            "score": trial.score,
            "std": float(np.std(trial.scores)),
            "kernel": describe_settings(trial.kernel)["name"],
            **trial.settings,
            "scale": trial.scale,
            "class_weight": weight,
            **({} if trial.threshold is None else {"threshold": trial.threshold}),
            "converged": trial.converged,
            "scores": trial.scores,
        }

    trials = [*map(build_trial_report, search.trials)]
    return {
        "metric": search.metric,
        "best": trials[0] if trials else None,
        "nested_score": search.nested_score,
        "nested_scores": search.nested_scores,
        "edges": search.edges if trials else [],
        "trials": trials,
    }


def _list_scaled_columns(model: FittedModel) -> list[str] | None:
    """The names of the columns that the scaling changes; None if it has no named columns."""
    scaling, columns = model.scaling, model.input_schema.columns
    if not scaling or not columns or scaling.offset is None:
        return None if scaling else []
    is_changed = np.zeros(model.features, bool)
    is_changed[... if scaling.columns is None else scaling.columns] = (scaling.offset != 0) | (
        scaling.factor != 1
    )
    starts = [span.start for span in model.input_schema.get_spans()]
    pairs = zip(columns, np.logical_or.reduceat(is_changed, starts), strict=True)
    return [column.title for column, scaled in pairs if scaled]


def _name_weights(model: FittedModel) -> list[str]:
    """A name for each entry of w."""
    names, kernel = model.input_schema.get_feature_names(model.features), model.kernel
    if isinstance(kernel, Linear):
        return names
    gamma, coef0 = vars(kernel)["gamma"], vars(kernel)["coef0"]

    def format_factor(squared: float) -> str:
        return "" if squared == 1 else f"sqrt({squared:g}) "

    return [
        f"{coef0:g}",
        *(f"{format_factor(2 * gamma * coef0)}{name}" for name in names),
        *(f"{format_factor(gamma**2)}{name}^2" for name in names),
        *(f"{format_factor(2 * gamma**2)}{a} {b}" for a, b in itertools.combinations(names, 2)),
    ]
