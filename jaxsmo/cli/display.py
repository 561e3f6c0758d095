"""Formatting of reports as JSON or as text."""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

from jaxsmo.cli.text import (
    escape_controls,
    format_line,
    format_list,
    format_metric,
    format_settings,
    format_table,
    format_value,
)
from jaxsmo.model_selection.evaluation_report import Report

SCHEMA_LINES = (
    ("numbers", "numbers", ""),
    ("dates", "dates", ": as days since 1970"),
    ("durations", "durations", ": as seconds"),
    ("categories", "categories", ""),
    ("texts", "text", ": as TF-IDF of words and word pairs"),
    ("vectors", "vectors", ""),
    ("ids", "id", ": not a feature"),
    ("unused", "left out", ""),
)

MAX_WEIGHT_COLUMNS = 10  # more would wrap in a terminal

METRIC_TITLES = {
    "accuracy": "accuracy",
    "top_k_accuracy": "top-k accuracy",
    "balanced_accuracy": "balanced accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "average_precision": "average precision",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R^2",
    "pinball": "pinball loss",
    "inliers": "inliers",
}
HEADLINE_METRICS = "accuracy", "micro_f1", "macro_f1", "auc", "pinball", "rmse", "r2", "inliers"


def print_report(report: Report, as_json: bool, lines: Iterable[str]) -> None:
    """Print the report as JSON, or else the lines."""
    print(json.dumps(_replace_nonfinite(report)) if as_json else "\n".join(lines), flush=True)


def format_fit(report: Report, show_all: bool) -> Iterator[str]:
    """The report of `fit`."""
    yield from format_headline(report)
    yield from _format_data(report["data"])
    yield _format_scaling(report)
    yield from _format_settings(report)
    if "free_support" in report:
        free_vectors = [entry.values() for entry in report["free_support"]]
        yield f"\nfree support vectors: {len(free_vectors):,}"
        if free_vectors:
            yield from format_table(["i", "alpha"], free_vectors, show_all)
    yield from _format_weights(report, show_all)
    yield ""
    yield from _format_solve(report)
    count = f"{report['devices']} x " if report["devices"] > 1 else ""
    yield format_line("device", f"{count}{report['device']}, {report['dtype']} kernel values")
    yield format_line("time", f"{report['seconds']:.2f} s, compiling included")
    yield from _format_saved(report)


def format_inspect(report: Report, show_all: bool) -> Iterator[str]:
    """The report of `inspect`."""
    yield from _format_settings(report)
    if report["classes"]:
        yield format_line("classes", ", ".join(map(escape_controls, report["classes"])))
    yield format_line("features", f"{report['features']:,}")
    yield _format_scaling(report)
    if report["positive"] is not None:
        yield format_line(
            "positive",
            f"{escape_controls(report['positive'])}, above the threshold {report['threshold']:.6g}",
        )
    yield format_line("probabilities", "yes" if report["probabilities"] else "no")
    yield format_line("intervals", "yes" if report["has_intervals"] else "no")
    yield from _format_solve(report)
    yield from _format_weights(report, show_all)
    if report["reduced"] == "weights":
        return
    title = "vectors, by the row that each began as" if report["reduced"] else None
    yield f"\n{title or 'support vectors, by training row from 0'}"
    coefs = (" ".join(map(format_value, coef)) for coef in report["coef"])
    yield from format_table(["i", "y alpha"], zip(report["support"], coefs, strict=True), show_all)


def format_evaluate(report: Report) -> Iterator[str]:
    """The report of `evaluate`."""
    yield from _format_data(report["data"])
    yield ""
    yield from format_evaluation(report)


def format_tune(report: Report, show_all: bool) -> Iterator[str]:
    """The report of `tune`."""
    trials, best, metric = report["trials"], report["best"], report["metric"]
    yield from format_headline(report.get("test", {}))
    yield from _format_data(report["data"])
    size = f"{len(trials):,} settings, {report['folds']} folds"
    yield format_line("search", f"{size}, {report['seconds']:.1f} s on {report['device']}")
    if not trials:
        return
    fields = dict.fromkeys(name for trial in trials for name in trial)
    names = [name for name in fields if name not in ("score", "std", "converged", "scores")]
    for name in ("scale", "class_weight"):
        if all(trial[name] == "none" for trial in trials):
            names.remove(name)

    def format_row(rank: int, trial: Report) -> list[Any]:
        score, std = _replace_nonfinite(trial["score"]), f"{trial['std']:.2g}"
        remark = "" if trial["converged"] else "not converged"
        return [rank, score, std, *map(trial.get, names), remark]

    rows = itertools.starmap(format_row, enumerate(trials, 1))
    yield ""
    yield from map(str.rstrip, format_table(["rank", metric, "std", *names, ""], rows, show_all))
    yield ""
    settings = ", ".join(f"{name} = {format_value(best[name])}" for name in names if name in best)
    yield format_line("best", f"{settings}: {metric} {best['score']:.6g}")
    if (score := report["nested_score"]) is not None:
        remark = "of the whole search on outer folds; the best setting's own is optimistic"
        yield format_line("nested", f"{metric} {score:.6g} {remark}")
    if edges := " and ".join(report["edges"]):
        advice = f"the best {edges} is on the edge of the grid; a wider grid may do better"
        yield format_line("note", advice)
    yield from _format_saved(report)


def format_compress(report: Report) -> Iterator[str]:
    """The report of `compress`."""
    yield format_line("vectors", f"{report['vectors']:,}, from {report['full_vectors']:,}")
    yield format_line(
        "agreement", f"{report['agreement']:.6g} on {report['held_out']:,} held-out rows"
    )
    yield format_line("time", f"{report['seconds']:.2f} s, compiling included")
    yield from _format_saved(report)
    if by_class := report["class_agreement"]:
        yield f"\nagreement for each class, on all {report['data']['rows']:,} rows"
        yield from format_table(["class", "agreement"], map(dict.values, by_class))


def _format_data(data: Report) -> Iterator[str]:
    """The lines that describe the data file."""
    dropped = f" ({data['dropped']:,} more dropped for missing values)" if data["dropped"] else ""
    size = f"{data['rows']:,} rows{dropped}, {data['features']:,} features"
    yield format_line("data", escape_controls(f"{data['file']}: {size}; label: {data['label']}"))
    if "classes" in data:
        class_entries = zip(data["classes"], data["class_rows"], strict=True)
        counts = [f"{escape_controls(label)} ({rows:,})" for label, rows in class_entries]
        yield format_line("classes", format_list(counts))
    for key, title, remark in SCHEMA_LINES:
        if data[key]:
            yield format_line(title, format_list(data[key]) + remark)
    yield from (format_line("note", escape_controls(note)) for note in data["notes"])


def _format_scaling(report: Report) -> str:
    columns = report["scaled_columns"]
    parts = ["the features"] if columns is None else [format_list(columns)] if columns else []
    parts = ["each row, to length 1"] if report["unit_rows"] else parts
    if target_std := report["target_scale"]:
        is_single = isinstance(target_std, float)
        parts.append(
            f"the target, of standard deviation {target_std:.6g}" if is_single else "the targets"
        )
    return format_line("scaled", "; ".join(parts) or "nothing")


def _format_settings(report: Report) -> Iterator[str]:
    for part in ("svm", "kernel"):
        yield format_line(part, format_settings(report[part]))
    if "solver" in report:
        yield format_line("solver", report["solver"])


def _format_weights(report: Report, show_all: bool) -> Iterator[str]:
    pairs = [f"{'rest' if a is None else a} v {b}" for a, b in report.get("pairs", ())]
    pairs = pairs or report["targets"] or []
    yield from _format_terms(report["terms"])
    if "w" in report and len(pairs) > MAX_WEIGHT_COLUMNS and not show_all:
        yield f"\nw has a column for each of {len(pairs):,} machines: --all shows it"
    elif "w" in report:
        rows: Iterable[Any] = zip(
            report["w_terms"], *(report["w"] if pairs else [report["w"]]), strict=True
        )
        if report["linear"]:  # the quadratic's terms stay in the order of its formula
            rows = sorted(rows, key=lambda row: -max(map(abs, row[1:])))
        scaled = ", of the scaled features" if report["scaled"] else ""
        yield f"\nw{scaled}{', largest first' if report['linear'] else ''}"
        yield from format_table(["term", *(pairs or ["w"])], rows, show_all)
    if pairs:
        subject = "target" if report["targets"] else "machine"
        remark = "" if report["targets"] else "; a positive score is for the second class"
        yield f"\nbias of each {subject}{remark}"
        yield from format_table(
            [subject, "bias"], zip(pairs, report["bias"], strict=True), show_all
        )


def _format_terms(entries: list[Report]) -> Iterator[str]:
    for column, group in itertools.groupby(entries, lambda entry: entry["column"]):
        yield f"\nthe terms of {escape_controls(column)} that count most for each class"
        lines = [format_line(escape_controls(e["class"]), ", ".join(e["terms"])) for e in group]
        yield from map(escape_controls, lines)


def _format_solve(report: Report) -> Iterator[str]:
    primal = report.get("primal") or "nonzero_weights" in report
    if "nonzero_weights" in report:
        yield format_line("nonzero weights", f"{report['nonzero_weights']:,}")
    if "pairs" not in report and not report["targets"]:
        yield format_line("bias", format_value(report["bias"]))
    count = "not recorded" if report["n_support"] is None else f"{report['n_support']:,}"
    only_w = " (the model holds only w)" if report["reduced"] == "weights" else ""
    yield format_line("support vectors", count + only_w)
    if report["reduced"] in ("landmarks", "compressed"):
        yield format_line("approximate", f"yes ({report['reduced']})")
    if math.isfinite(report["objective"]):
        status = report["status"].replace("_", " ")
        yield format_line(
            "primal objective" if primal else "objective", f"{report['objective']:.8g}"
        )
        yield format_line("relative gap" if primal else "gap", f"{report['gap']:.2g}")
        yield format_line(
            "status", "finished by the solver's own rule" if status == "finished" else status
        )


def _format_saved(report: Report) -> list[str]:
    return [format_line("saved", escape_controls(report["model"]))] if report["model"] else []


def _replace_nonfinite(value: Any) -> Any:
    """`value` with None for each NaN or infinity, which JSON cannot represent."""
    if isinstance(value, dict):
        return {key: _replace_nonfinite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_replace_nonfinite, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_headline(report: Report) -> Iterator[str]:
    """The main metrics of a newly trained model."""
    names = [name for name in HEADLINE_METRICS if report.get(name) is not None]
    if "inliers" in names and "auc" in names:  # accuracy is uninformative when anomalies are rare
        names = ["auc", "average_precision", "inliers"]
    if names:
        yield from _format_metrics(report, names, f"{report['scored_on']} ")
        if report["scored_on"] == "training":
            yield format_line(
                "scored on", "the training rows, which is optimistic; give a TEST file too"
            )
        yield ""


def format_evaluation(report: Report) -> Iterator[str]:
    """All metrics, the per-class table and the confusion matrix."""
    yield from _format_metrics(report, [name for name in METRIC_TITLES if name in report])
    if labels := report.get("labels"):
        subject, threshold = "means over the classes", report["threshold"]
        if report["positive"] is not None:
            subject = f"of class {escape_controls(report['positive'])}"
            subject += f", at the threshold {threshold:.6g}" if threshold else ""
        yield f"\nprecision, recall and F1 are {subject}"
    if class_entries := report.get("per_class"):
        yield ""
        yield from format_table(
            ["class", "rows", "precision", "recall", "F1"], map(dict.values, class_entries)
        )
    if target_entries := report.get("per_target"):
        yield "\nthose are means over the targets\n"
        titles = [METRIC_TITLES.get(name, name) for name in target_entries[0]]
        yield from format_table(titles, map(dict.values, _replace_nonfinite(target_entries)))
    if labels:
        yield "\nconfusion matrix (a row for each true class, a column for each predicted)"
        rows = ([label, *row] for label, row in zip(labels, report["confusion"], strict=True))
        yield from format_table(["", *labels], rows)


def describe_importance(metric: str) -> str:
    """What an importance measures."""
    if metric not in METRIC_TITLES:
        return "change in the scores when the column is shuffled, relative to their spread"
    return f"how much worse {METRIC_TITLES[metric]} gets when the column is shuffled"


def format_explanation(report: Report, show_all: bool) -> Iterator[str]:
    """The report of `explain`."""
    yield describe_importance(report["metric"])
    rows = (
        [entry["column"], f"{entry['importance']:.4g}", f"{entry['std']:.2g}"]
        for entry in report["importance"]
    )
    yield from format_table(["column", "importance", "std"], rows, show_all)
    yield from _format_terms(report["terms"])


def _format_metrics(report: Report, names: list[str], prefix: str = "") -> Iterator[str]:
    baseline = report.get("baseline", {})
    for name in names:
        text = format_metric(report[name])
        if interval := report.get("intervals", {}).get(name):
            bounds = "95% interval {:.4g} to {:.4g}".format(*interval)
            text = f"{text:<11} {bounds:<30}" if name in baseline else f"{text:<11} {bounds}"
        if name in baseline:
            value, description = format_metric(baseline[name]), escape_controls(baseline["name"])
            text = f"{text:<11} baseline {value} ({description})"
        title = METRIC_TITLES[name].replace("top-k", f"top-{report.get('top_k')}")
        yield format_line(prefix + title, text)
    if report.get("likely_cause"):
        yield format_line("result", "no better than the baseline")
        yield format_line("likely cause", report["likely_cause"])
