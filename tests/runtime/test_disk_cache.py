"""The disk cache of compiled programs."""

import functools
import os

import jax
import numpy as np
import pytest

import jaxsmo
from jaxsmo.backend import xla
from jaxsmo.runtime import compilation, disk_cache
from tests.support.datasets import make_samples
from tests.support.environment import run_python

COUNT_COMPILATIONS_SCRIPT = """
import sys, numpy as np, jaxsmo
from jaxsmo.backend import xla
compile_lowered, compiled = xla.compile_lowered, []
xla.compile_lowered = lambda *arguments: compiled.append(1) or compile_lowered(*arguments)
class Subclass(jaxsmo.CSVC): pass
row_count, width = map(int, sys.argv[1:])
X = np.random.default_rng(0).normal(size=(row_count, width))
for kernel in (jaxsmo.RBF(), jaxsmo.Linear()):
    model = jaxsmo.fit(X, X[:, 0] > 0, svm=Subclass(), kernel=kernel)
    assert model.converged and np.mean(model.predict(X) == (X[:, 0] > 0)) > 0.9
print(len(compiled))
"""


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """Record compilations, starting with empty memory and disk caches."""
    calls, compile_lowered = [], xla.compile_lowered
    monkeypatch.setenv("JAXSMO_CACHE", str(tmp_path / "cache"))
    executables = functools.lru_cache(compilation.MAX_PROGRAM_COUNT)(compilation.Executable)
    monkeypatch.setattr(compilation, "get_executable", executables)
    monkeypatch.setattr(xla, "compile_lowered", lambda *a: calls.append(a) or compile_lowered(*a))
    return calls


@compilation.Program
def double_values(values):
    return 2 * values


def run_as_new_process(size=3):
    compilation.get_executable.cache_clear()
    assert (np.asarray(double_values(np.ones(size))) == 2).all()


def test_cache_is_reused_across_processes_and_row_counts(tmp_path):
    environment = {
        "JAX_COMPILATION_CACHE_DIR": tmp_path / "jax",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    runs = [("first", 900, 27), ("second", 900, 27), ("second", 5000, 30)]
    counts = [
        int(
            run_python(
                COUNT_COMPILATIONS_SCRIPT, *shape, JAXSMO_CACHE=tmp_path / name, **environment
            )
        )
        for name, *shape in runs
    ]
    assert counts[0] == counts[1] > 0 and counts[2] == 0


def test_corrupt_entry_is_replaced(compilations):
    run_as_new_process()
    (entry,) = disk_cache.get_cache_directory().iterdir()
    content = entry.read_bytes()
    for count, corrupt in enumerate([b"", content[:-9], content[:99] + b"x" + content[100:]], 2):
        entry.write_bytes(corrupt)
        run_as_new_process()
        run_as_new_process()
        assert len(compilations) == count


def test_failing_cached_program_is_recompiled(compilations, monkeypatch):
    def fail(*_):
        raise jax.errors.JaxRuntimeError("NOT_FOUND: Function not found")

    run_as_new_process()
    monkeypatch.setattr(xla, "load_program", lambda *_: fail)
    run_as_new_process()
    assert len(compilations) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
@pytest.mark.parametrize("target", ["directory", "entry"])
def test_world_writable_cache_is_ignored(compilations, target):
    run_as_new_process()
    directory = disk_cache.get_cache_directory()
    assert directory.stat().st_mode & 0o077 == 0
    (directory if target == "directory" else next(directory.iterdir())).chmod(0o777)
    run_as_new_process()
    assert len(compilations) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_group_writable_cache_gives_a_warning(compilations):
    run_as_new_process()
    disk_cache.get_cache_directory().chmod(0o775)
    disk_cache.warn_if_untrusted.cache_clear()
    with pytest.warns(UserWarning, match="cache"):
        run_as_new_process()


@pytest.mark.parametrize("setting", ["off", os.devnull + "/cache"])
def test_disabled_or_unusable_cache_recompiles(compilations, monkeypatch, tmp_path, setting):
    monkeypatch.setenv("JAXSMO_CACHE", setting)
    monkeypatch.chdir(tmp_path)
    run_as_new_process()
    run_as_new_process()
    assert len(compilations) == 2 and not list(tmp_path.iterdir())


def test_key_includes_source_hash_and_xla_flags(compilations, monkeypatch):
    run_as_new_process()
    with monkeypatch.context() as patch:  # the files change, but the imported code does not
        patch.setattr(disk_cache, "_hash_source", lambda: "edited")
        run_as_new_process()
    assert len(compilations) == 1
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=false")
    run_as_new_process()
    monkeypatch.setattr(disk_cache, "SOURCE_HASH", "edited")
    run_as_new_process()
    assert len(compilations) == 3


def test_cache_size_is_bounded(compilations, monkeypatch):
    run_as_new_process()
    size = next(disk_cache.get_cache_directory().iterdir()).stat().st_size
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 3.5 * size)
    for length in range(4, 10):
        double_values(np.ones(length))
    assert len(list(disk_cache.get_cache_directory().iterdir())) <= 4


def test_fit_works_without_unstable_jax_apis(compilations, monkeypatch):
    monkeypatch.setattr(xla, "_get_unstable", lambda *_: None)
    monkeypatch.setattr(xla, "COMPILER_OPTIONS", {"xla_renamed": True})
    X, y = make_samples(60)
    assert np.mean(jaxsmo.fit(X, y).predict(X) == y) > 0.8
    assert not disk_cache.get_cache_directory().exists()
