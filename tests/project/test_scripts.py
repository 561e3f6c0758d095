"""The assignment and benchmark scripts."""

import json
import os
import re
import runpy
import subprocess
import sys

import pytest

from tests.support.environment import ROOT_DIRECTORY


def test_assignment_script_reports_expected_accuracies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    main = runpy.run_path(str(ROOT_DIRECTORY / "scripts" / "assignment.py"))["main"]
    # The whole grid takes the simplified solver twenty seconds.
    main.__globals__["SEARCH"] = main.__globals__["SEARCH"].replace("1,10,100", "10")
    main()
    accuracies = re.findall(r"test accuracy +([\d.]+)", (tmp_path / "assign4.txt").read_text())
    assert [*map(float, accuracies[:3])] == pytest.approx([0.9933, 0.74, 0.9733], abs=0.02)
    assert float(accuracies[3]) > 0.86


def test_benchmark_objectives_agree(tmp_path):
    command = [
        sys.executable,
        ROOT_DIRECTORY / "scripts" / "benchmark.py",
        "fits",
        "--only",
        "small",
        "--tools",
        "jaxsmo,scikit-learn",
        "--json",
        tmp_path / "out.json",
    ]
    subprocess.run(command, check=True)
    actual, expected = json.loads((tmp_path / "out.json").read_text())["small"].values()
    assert actual["objective"] == pytest.approx(expected["objective"], rel=1e-4)
