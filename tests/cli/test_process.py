"""Help, standard input and SIGINT."""

import os
import re
import signal
import subprocess
import sys

import jaxsmo
from tests.support.datasets import make_samples
from tests.support.environment import IRIS_PATH, JAXSMO_COMMAND, needs_posix
from tests.support.tables import format_csv


def run_and_interrupt(*arguments):
    """Return a command's status and terminal output, sending SIGINT once it reports progress."""
    import pty

    master_fd, slave_fd = pty.openpty()
    process = subprocess.Popen([*JAXSMO_COMMAND, *arguments], stdout=slave_fd, stderr=slave_fd)
    text = b""
    is_signal_sent = False
    os.close(slave_fd)
    try:
        while chunk := os.read(master_fd, 4096):
            text += chunk
            if text.count(b"%") > 3 and not is_signal_sent:
                is_signal_sent = not process.send_signal(signal.SIGINT)
    except OSError:  # the terminal closed
        pass
    return process.wait(), text.decode()


def test_help_does_not_import_jax():
    code = (
        "import sys; from jaxsmo.cli import run; run(['fit', '--help']); "
        "sys.exit('jax' in sys.modules)"
    )
    assert (
        b"SIGMA^2"
        in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    )


def test_fit_reads_standard_input():
    process = subprocess.run(
        [*JAXSMO_COMMAND, "fit", "-"], input=IRIS_PATH.read_bytes(), check=True, capture_output=True
    )
    assert b"standard input: 150 rows" in process.stdout and not process.stderr


@needs_posix
def test_sigint_saves_resumable_model(run_cli, write_file):
    write_file(format_csv(*make_samples(6000)))
    status, text = run_and_interrupt("fit", "data.txt", "-C", "1e6", "--gamma", "1", "--model", "m")
    assert status == 130 and "--resume m" in text and "--all shows them" in text
    before = run_cli("inspect", "m", "--json").json
    after = run_cli("fit", "data.txt", "--resume", "m", "--time-limit", 0.5, "--json").json
    assert before["status"] == "interrupted" and after["objective"] > before["objective"] > 0
    assert after["svm"]["C"] == 1e6


@needs_posix
def test_sigint_reports_finished_trials(run_cli, write_file):
    write_file(format_csv(*make_samples(3000)))
    status, text = run_and_interrupt(
        "tune", "data.txt", "-C", "1,3", "--gamma", "2^-60:60", "--folds", "2"
    )
    assert status == 130 and "best" in text and "interrupted" in text


def test_help_lists_every_formulation_kernel_and_solver(run_cli):
    text = re.sub(r"-\s+", "-", run_cli("fit", "--help").out).replace("poly:", "polynomial")
    for base_class in (jaxsmo.Formulation, jaxsmo.Kernel, jaxsmo.Solver):
        assert all(name in text for name in base_class.by_name())
