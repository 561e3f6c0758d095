"""Output formats, and the protection of existing files."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import jaxsmo
from jaxsmo import InputError, Status, fit, load, save
from tests.support.datasets import make_samples
from tests.support.environment import IRIS_PATH, needs_posix


def run_jaxsmo_process(*arguments, **streams):
    command = [sys.executable, "-m", "jaxsmo", *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, **streams)


@pytest.fixture
def run_unconverged_fit(run_cli, write_file):
    """Run a fit that cannot finish within its time limit."""
    X, y = make_samples(3000)
    write_file("".join(f"{a},{b},{label}\n" for (a, b), label in zip(X[:, :2], y, strict=True)))
    command = "fit data.txt -C 1e6 --gamma 1 --time-limit 0.01 --json"
    return lambda path: run_cli(*command.split(), "--model", path)


def test_unconverged_model_is_saved_to_partial_path(run_cli, run_unconverged_fit):
    run_cli("fit", IRIS_PATH, "--model", "prod.npz")
    original = Path("prod.npz").read_bytes()
    for partial_path in ("prod.partial.npz", "prod.partial-2.npz"):
        cli_result = run_unconverged_fit("prod.npz")
        assert (
            cli_result.json["model"] == partial_path
            and f"--resume {partial_path}" in cli_result.err
        )
        assert Path("prod.npz").read_bytes() == original and not load(partial_path).converged
    assert run_unconverged_fit("prod.partial.npz").json["model"] == "prod.partial.npz"


def test_save_and_compress_preserve_converged_model(run_cli):
    run_cli("fit", IRIS_PATH, "--model", "prod.npz")
    expected = Path("prod.npz").read_bytes()
    unconverged = dataclasses.replace(load("prod.npz"), status=Status.STEP_LIMIT)
    with pytest.warns(UserWarning, match="prod.npz is kept .* prod.partial.npz"):
        assert save(unconverged, Path("prod.npz")) == "prod.partial.npz"
    assert save(unconverged, "prod.partial.npz") == "prod.partial.npz"

    cli_result = run_cli(
        "compress", "prod.partial.npz", IRIS_PATH, "--vectors", 4, "--model", "prod.npz", "--json"
    )
    assert cli_result.json["model"] == "prod.partial-2.npz"
    assert "warning: prod.npz is kept" in cli_result.err
    with pytest.raises(InputError, match="not converged"):
        save(unconverged, "prod.libsvm", "libsvm")
    assert Path("prod.npz").read_bytes() == expected
    assert save(fit(*make_samples(60)), "prod.npz") == "prod.npz"


def test_unconverged_model_warns_and_cannot_be_exported(run_cli, write_file, run_unconverged_fit):
    assert run_unconverged_fit("m").json["model"] == "m"
    for command in ("predict", "evaluate", "plot"):
        cli_result = run_cli(command, "m", "data.txt")
        assert cli_result.status == 0 and "warning: m has not converged" in cli_result.err
    assert "has not converged" in run_cli("inspect", "m").err
    assert run_cli("evaluate", "m", "data.txt", "--json").json["converged"] is False
    write_file("good", "exported")
    run_cli("export", "m", "exported").assert_error("not converged")
    assert Path("exported").read_text() == "good"


@needs_posix
def test_redirected_stdout_is_appended_as_utf8(run_cli, write_file):
    run_cli("fit", write_file("x,y\n1,猫\n9,犬\n"), "--model", "m")
    log = write_file("earlier\n", "log.txt")
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    for output in ("/dev/stdout", "-"):
        with log.open("ab") as stream:
            run_jaxsmo_process(
                "predict", "m", "data.txt", "-o", output, stdout=stream, env=environment
            )
    assert log.read_text("utf-8") == "earlier\n" + "prediction\n猫\n犬\n" * 2


@needs_posix
def test_standard_input_is_not_overwritten(write_file):
    path = write_file(IRIS_PATH.read_text())
    with path.open("rb") as stream:
        process = run_jaxsmo_process("fit", "-", "--model", path, stdin=stream)
    assert process.returncode == 1 and b"will not write" in process.stderr
    assert path.read_text() == IRIS_PATH.read_text()


def test_output_extension_selects_format(run_cli, write_file, tmp_path):
    write_file("x,y\n1,0\n2,0\n8,1\n9,1\n")
    run_cli("fit", "data.txt", "--model", "m.onnx").assert_error("export")
    run_cli("fit", "data.txt", "--model", "m.csv").assert_error(".csv")
    assert run_cli("fit", "data.txt", "--scale", "none", "--model", "m.npz.gz").status == 0
    for name in "p.xlsx", "p.parquet", "p.json":
        run_cli("predict", "m.npz.gz", "data.txt", "--output", name).assert_error(name, ".csv")
    for name, separator in ("p.csv.gz", ","), ("p.tsv", "\t"):
        assert run_cli("predict", "m.npz.gz", "data.txt", "--scores", "--output", name).status == 0
        assert pd.read_csv(name, sep=separator).prediction.tolist() == [0, 0, 1, 1]
    run_cli("export", "m.npz.gz", "keep.npz").assert_error(".npz")
    model = jaxsmo.load("m.npz.gz")
    assert b"jaxsmo/" in (tmp_path / jaxsmo.save(model, "z.onnx")).read_bytes()
    with pytest.raises(InputError, match="another format"):
        jaxsmo.save(model, "z.onnx", "npz")
