"""The `tune` command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.environment import IRIS_PATH


def test_tune_reports_trials_and_saves_best_model(run_cli):
    report = run_cli(
        "tune",
        IRIS_PATH,
        "-C",
        "2^-1:5:2",
        "--kernel",
        "linear,rbf",
        "--gamma",
        "0.1,1",
        "--model",
        "m",
        "--plot",
        "map.png",
        "--json",
    ).json
    assert (
        len(report["trials"]) == 12
        and report["best"]["kernel"] == "rbf"
        and report["best"]["score"] > 0.94
    )
    assert (
        run_cli("inspect", "m", "--json").json["svm"]["C"] == report["best"]["C"]
        and Path("map.png").exists()
    )
    assert "on the edge" in run_cli("tune", IRIS_PATH, "-C", "0.01,1", "--gamma", 1).out


def test_default_gamma_grid_applies_only_to_rbf(run_cli):
    trials = run_cli("tune", IRIS_PATH, "-C", 1, "--kernel", "quadratic,gaussian", "--json").json[
        "trials"
    ]
    assert [trial["gamma"] for trial in trials if trial["kernel"] == "polynomial"] == [1]
    assert (
        len(run_cli("tune", IRIS_PATH, "-C", 1, "--gamma", "scale,1", "--json").json["trials"]) == 2
    )


@pytest.mark.parametrize(("path", "message"), [("out.png", "use .npz"), ("out.npz", "--plot")])
def test_model_and_plot_cannot_share_a_path(run_cli, path, message):
    run_cli("tune", IRIS_PATH, "--model", path, "--plot", path).assert_error(path, message)
    assert not Path(path).exists()


def test_repeated_id_requires_group_or_categorical(run_cli):
    rng = np.random.default_rng(0)
    ids, labels = np.repeat(np.arange(40), 5), np.repeat(rng.integers(2, size=40), 5)
    pd.DataFrame(
        {"customer_id": [f"c{k}" for k in ids], "x": rng.normal(size=200), "y": labels}
    ).to_csv("t.csv", index=False)
    command = "tune", "t.csv", "-C", 10, "--gamma", "scale"
    run_cli(*command).assert_error("--group customer_id", "--categorical")
    assert run_cli(*command, "--group", "customer_id", "--json").json["best"]["score"] < 0.7
