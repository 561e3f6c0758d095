"""The `fit` command, and argument validation."""

from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsmo
from tests.support.datasets import load_course_data, make_samples
from tests.support.environment import DATA_DIRECTORY, IRIS_PATH
from tests.support.oracle import build_libsvm_estimator, compute_libsvm_objective
from tests.support.settings import QUADRATIC_KERNEL
from tests.support.tables import format_csv


def test_assignment_command_matches_libsvm(run_cli):
    report = run_cli("fit", IRIS_PATH, IRIS_PATH, 1, 0.001, "quadratic", "--json").json
    expected = build_libsvm_estimator(jaxsmo.CSVC(), QUADRATIC_KERNEL).fit(
        *load_course_data("iris-versicolor")
    )
    assert report["objective"] == pytest.approx(
        compute_libsvm_objective(expected, QUADRATIC_KERNEL), rel=1e-4
    )
    assert (
        report["converged"]
        and report["gap"] <= 2e-3
        and report["n_support"] == len(expected.support_)
    )
    assert report["accuracy"] == pytest.approx(expected.score(*load_course_data("iris-versicolor")))
    free = sorted(expected.support_[abs(expected.dual_coef_[0]) < 1])
    assert [entry["i"] for entry in report["free_support"]] == free
    text = run_cli(
        "fit",
        IRIS_PATH,
        IRIS_PATH,
        "-C",
        1,
        "--tol",
        0.001,
        "--kernel",
        "Quadratic",
        "--scale",
        "none",
    ).out
    for phrase in (
        "free support vectors: 7",
        "sqrt(2) x3 x4",
        "bias",
        "objective",
        "gap",
        "device",
        "time",
        "test accuracy",
    ):
        assert phrase in text


@pytest.mark.parametrize(
    "arguments",
    [[2, 0.001, "gaussian", 0.5], [IRIS_PATH, 2, 0.001, "rbf", 0.5], ["-C", 2, "--gamma", 2]],
    ids=["no test", "test", "options"],
)
def test_positional_form_equals_options(run_cli, arguments):
    report = run_cli("fit", IRIS_PATH, *arguments, "--json").json
    assert (report["svm"]["C"], report["kernel"]["gamma"]) == (2, 2)


@pytest.mark.parametrize("solver", ["simplified", "smo", "newton", "pegasos", "cutting-plane"])
def test_each_solver_reaches_the_optimum(run_cli, solver):
    options = "--kernel", "linear", "--scale", "none", "--solver", solver, "--json"
    cli_result = run_cli("fit", DATA_DIRECTORY / "iris-virginica.txt", *options)
    assert cli_result.json["objective"] == pytest.approx(15.76, rel=0.01) and not cli_result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "nowhere.csv"], "nowhere.csv"),
        (["fit", IRIS_PATH, 1, 2], "expected TRAIN"),
        (["fit", IRIS_PATH, 1, 0.1, "cubic"], "quadratic"),
        (["fit", IRIS_PATH, "x", 0.1, "linear"], "-C must be a number"),
        (["fit", IRIS_PATH, 1, 0.1, "linear", 2], "--spread does not apply"),
        (["fit", IRIS_PATH, 1, 0.1, "linear", "-C", 2], "twice"),
        (["fit", IRIS_PATH, "-C", 0], "C must be a positive"),
        (["fit", IRIS_PATH, "-C", "1,2"], "tune"),
        (["fit", IRIS_PATH, "--nu", 0.1], "--nu does not apply"),
        (["fit", IRIS_PATH, "--memory", "lots"], "2GB"),
        (["fit", IRIS_PATH, "--solver", "best"], "--solver"),
        (["fit", IRIS_PATH, "--solver", "pegasos"], "smo"),
        (["fit", IRIS_PATH, "--class-weight", "7=2"], "[-1, 1]"),
        (["fit", IRIS_PATH, "--model", "no/directory/m"], "cannot write"),
        (["fit", IRIS_PATH, "--model", IRIS_PATH], "input"),
        (["fit", IRIS_PATH, DATA_DIRECTORY / "concrete-test.txt"], "9 columns"),
        (["predict", IRIS_PATH, IRIS_PATH], "not a model"),
        (["frobnicate"], "frobnicate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arguments_print_one_error_line(run_cli, arguments, message):
    run_cli(*arguments).assert_error(message)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_missing_gpu_error_suggests_installation(run_cli):
    run_cli("fit", IRIS_PATH, "--device", "gpu").assert_error("pip install")


@pytest.mark.parametrize("options", [[], ["--kernel", "linear"], ["--scale", "range"]], ids=str)
def test_large_feature_index_keeps_model_file_small(run_cli, write_file, options):
    write_file("".join(f"{k % 2} {k % 2 + 1}:1 {k + 3}:0.1 2000000:1\n" for k in range(100)))
    assert run_cli("fit", "data.txt", "--model", "m", "--json", *options).json["accuracy"] == 1
    assert Path("m").stat().st_size < 50_000


def test_resume_keeps_every_setting(run_cli, write_file):
    X, y = make_samples(60)
    write_file(format_csv(np.column_stack([y, X]), abs(X[:, 0]), "y,a,b,c,d,w\n"))
    options = "--target y --weight-column w --class-weight 1=9 --scale range --probability -C 3"
    first = run_cli("fit", "data.txt", *options.split(), "--model", "m", "--json").json
    resumed = run_cli("fit", "data.txt", "--resume", "m", "--model", "m", "--json").json
    assert resumed["objective"] == pytest.approx(first["objective"]) and resumed["probabilities"]
