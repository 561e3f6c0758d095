"""One fit across two processes over loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import jaxsmo
from jaxsmo.cli import runtime
from tests.support.datasets import make_blobs, make_samples
from tests.support.environment import CPU_ENVIRONMENT, JAXSMO_COMMAND, needs_posix

# Process 0 shows its progress bar only if standard error is a terminal.
COMMAND_WITH_PROGRESS = [
    sys.executable,
    "-c",
    "import sys; from jaxsmo.cli import main; sys.stderr.isatty = lambda: True; main()",
]


@pytest.fixture
def launch_processes(tmp_path):
    """Start the same `jaxsmo fit` twice, as two hosts would."""
    processes = []

    def launch(X, y, *options, program=JAXSMO_COMMAND):
        np.savez(tmp_path / "data.npz", X=X, y=y)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        for process_id in "01":
            environment = {
                "JAX_COORDINATOR_ADDRESS": address,
                "JAX_NUM_PROCESSES": "2",
                "JAX_PROCESS_ID": process_id,
            }
            arguments = f"fit data.npz --devices all --json --model model{process_id}".split()
            processes.append(
                subprocess.Popen(
                    [*program, *arguments, *options],
                    cwd=tmp_path,
                    env=CPU_ENVIRONMENT | environment,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        return processes

    yield launch
    for process in processes:
        process.kill()


@pytest.mark.parametrize(
    ("data", "svm", "name"),
    [
        (make_blobs(1501, 3), jaxsmo.CSVC(), "c-svc"),
        (make_samples(1501, task="regression"), jaxsmo.SVR(), "svr"),
    ],
    ids=["multiclass", "regression"],
)
def test_two_processes_match_single_process(launch_processes, tmp_path, data, svm, name):
    processes = launch_processes(*data, "--svm", name)
    (first_output, errors), (second_output, _) = (
        process.communicate(timeout=120) for process in processes
    )
    assert [process.returncode for process in processes] == [0, 0], errors
    report = json.loads(first_output)
    assert report["devices"] == 2 and not second_output
    assert report["objective"] == pytest.approx(jaxsmo.fit(*data, svm=svm).objective, rel=1e-4)
    assert [path.name for path in tmp_path.glob("model*")] == ["model0"]


def test_coordinator_address_without_port_is_rejected(run_cli):
    os.environ["JAX_COORDINATOR_ADDRESS"] = "localhost"
    run_cli("fit", "data", "--devices", "all").assert_error("HOST:PORT")


@pytest.mark.parametrize(("tasks", "expected_gpus"), [("2", [0, 1, 2]), ("6", None)])
def test_slurm_task_alone_on_its_node_uses_all_gpus(monkeypatch, tasks, expected_gpus):
    step = {"SLURM_STEP_NUM_TASKS": tasks, "SLURM_STEP_NUM_NODES": "2"}
    monkeypatch.setattr(os, "environ", step | {"CUDA_VISIBLE_DEVICES": "0,2,3"})
    assert runtime._get_task_devices() == expected_gpus


@needs_posix
@pytest.mark.parametrize(("killed_index", "signal_name"), [(0, "SIGKILL"), (1, "SIGTERM")])
def test_peer_termination_fails_without_saving(
    launch_processes, tmp_path, killed_index, signal_name
):
    options = "-C", "1e6", "--gamma", "1"
    processes = launch_processes(*make_samples(20_000), *options, program=COMMAND_WITH_PROGRESS)
    # A reported gap shows that both processes have joined and are in the solver.
    assert any("gap" in line for line in processes[0].stderr)
    assert [process.poll() for process in processes] == [None, None]
    processes[killed_index].send_signal(signal.Signals[signal_name])
    assert processes[killed_index].wait(10) == -signal.Signals[signal_name]
    _, errors = processes[1 - killed_index].communicate(timeout=120)
    assert processes[1 - killed_index].returncode != 0 and "Traceback" not in errors
    assert re.search("lost contact|coordination service|distributed service", errors, re.I), errors
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]
