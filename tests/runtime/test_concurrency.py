"""Threads and forked processes."""

import multiprocessing
import os

import pytest

import jaxsmo
from tests.support.datasets import make_samples
from tests.support.environment import run_python


def test_concurrent_first_fits_and_fit_after_main_thread_exit():
    code = """
import threading, numpy as np, jaxsmo
def fit(seed):
    X = np.random.default_rng(seed).normal(size=(700, 4))
    kernel = [jaxsmo.RBF(), jaxsmo.Linear()][seed % 2]
    model = jaxsmo.fit(X, np.digitize(X[:, 0], [-0.3, 0.3]), kernel=kernel, probability=True)
    print(model.predict(X).shape[0] * bool(model.converged), end=" ", flush=True)
def fit_late():
    threading.main_thread().join()
    fit(0)
threads = [threading.Thread(target=fit, args=[seed]) for seed in range(8)]
for thread in (*threads, threading.Thread(target=fit_late)):
    thread.start()
for thread in threads:
    thread.join()
"""
    assert run_python(code).replace(" ", "") == "700" * 9


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_error_suggests_spawn():
    X, y = make_samples(60)
    model = jaxsmo.fit(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for function, arguments in [
            (jaxsmo.fit, (X, y)),
            (jaxsmo.train, (X, y)),
            (model.predict, (X.repeat(100, axis=0),)),  # a few rows would need no JAX
        ]:
            with pytest.raises(RuntimeError, match="spawn"):
                pool.apply_async(function, arguments).get(30)


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_fork_after_any_use_of_jax_is_detected():
    code = """
import os, jax, jaxsmo
fit = jaxsmo.fit
jax.numpy.ones(3).block_until_ready()
if not os.fork():
    try:
        fit([[0], [1]], [0, 1])
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert "spawn" in run_python(code)
