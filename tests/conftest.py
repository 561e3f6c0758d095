"""Session configuration and shared fixtures."""

import dataclasses
import gc
import json
import os
import tempfile
from typing import NamedTuple

import jax
import pytest

from jaxsmo import cli
from jaxsmo.backend import device_config, xla
from jaxsmo.data.model_input import InputSpec, LabelUse, read_input
from jaxsmo.data.tables.options import ReadOptions
from jaxsmo.data.training_input import read_training
from jaxsmo.solvers.smo import subproblem
from jaxsmo.training import prepare

pytest.register_assert_rewrite("tests.support")

# The session's compiled programs go in a temporary directory, which its workers share.
_cache_directory = tempfile.TemporaryDirectory()
os.environ.setdefault("JAXSMO_CACHE", _cache_directory.name)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The workers inherit this. They already use every core, so further BLAS threads only busy-wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Source locations in compiled programs cost a tenth of the time to lower them.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")  # for subprocesses
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000)  # tracing allocates enough objects to trigger constant collections


def pytest_collection_modifyitems(config, items):
    """Put the slow tests first in each worker's initial share, which is a contiguous slice."""
    worker_count = getattr(config, "workerinput", {}).get("workercount", 1)
    slow = [item for item in items if item.get_closest_marker("slow")]
    ordered = [item for item in items if not item.get_closest_marker("slow")]
    for worker in range(worker_count):
        start = worker * len(items) // worker_count
        ordered[start:start] = slow[worker::worker_count]
    items[:] = ordered


@pytest.fixture(autouse=True, scope="session")
def disable_llvm_optimisation():
    """Skip LLVM's optimiser in the tests' own `jit` calls: it halves their compilation time.

    XLA's own passes still run, and jaxsmo's programs are compiled as they are for users.
    """
    if jax.default_backend() == "cpu":
        jax.config.update("jax_disable_most_optimizations", True)
        defaults = {
            "xla_backend_optimization_level": 3,
            "xla_llvm_disable_expensive_passes": False,
            "xla_cpu_parallel_codegen_split_count": 1,  # the workers already use every core
        }
        compile_lowered = xla.compile_lowered
        xla.compile_lowered = lambda lowered, options: compile_lowered(lowered, defaults | options)


class CliResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def assert_error(self, *fragments):
        """Assert a non-zero status and a one-line error that contains all the fragments."""
        assert self.status != 0
        assert self.err.startswith("error: ") and self.err.count("\n") == 1, self.err
        assert all(fragment in self.err for fragment in fragments), self.err


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))

    def run(*arguments):
        status = cli.run([str(argument) for argument in arguments])
        return CliResult(status, *capsys.readouterr())

    return run


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a temporary file, and return its path."""

    def write(content, name="data.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def use_gpu_config(monkeypatch):
    """Use a GPU's device configuration, and clear the functions traced with the previous one."""

    def configure(pallas=False, **sizes):
        jax.clear_caches()
        if jax.default_backend() == "cpu":  # XLA's CPU backend compiles unrolled steps slowly
            monkeypatch.setattr(subproblem, "GPU_STEPS_PER_CHECK", 2)
            sizes = {"tile_shape": (1024, 256), "working_set_size": 512} | sizes
        config = dataclasses.replace(device_config.GPU, pallas=pallas, **sizes)
        monkeypatch.setattr(device_config, "_build_device_config", lambda device: config)
        monkeypatch.setattr(prepare, "MIN_GPU_WORK", 0)

    yield configure
    jax.clear_caches()


@pytest.fixture
def read_training_file(write_file):
    """Read text or bytes as a training file."""

    def read(content, task="classification", **options):
        return read_training(write_file(content), ReadOptions(**options), task)

    return read


@pytest.fixture
def read_test_file(write_file, read_training_file):
    """Read `content` as the input of a classifier trained on `training_data` (examples or text)."""

    def read(training_data, content, use=LabelUse.OPTIONAL, **options):
        data = (
            read_training_file(training_data) if isinstance(training_data, str) else training_data
        )
        model = InputSpec(data.schema, data.X.shape[1], "classification", data.labels)
        return read_input(model, write_file(content, "test.txt"), ReadOptions(**options), use)

    return read
