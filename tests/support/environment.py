"""Paths, subprocesses and skip conditions."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

ROOT_DIRECTORY = Path(__file__).parents[2]
DATA_DIRECTORY = ROOT_DIRECTORY / "data"
FIXTURE_DIRECTORY = ROOT_DIRECTORY / "tests" / "fixtures"
IRIS_PATH = DATA_DIRECTORY / "iris-versicolor.txt"
JAXSMO_COMMAND = [sys.executable, "-m", "jaxsmo"]
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and /dev files")
CPU_ENVIRONMENT = os.environ | {"JAX_PLATFORMS": "cpu"}
needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def lower_for_cuda(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0 and "Traceback" not in process.stderr, process.stderr
    return process.stdout
