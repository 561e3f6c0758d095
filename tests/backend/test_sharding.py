"""One fit across four virtual devices."""

import subprocess
import sys

import pytest

from tests.support.environment import CPU_ENVIRONMENT, ROOT_DIRECTORY


@pytest.mark.slow
def test_checks_pass_on_four_virtual_devices():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-n0",
        ROOT_DIRECTORY / "tests" / "backend" / "four_device_checks.py",
    ]
    process = subprocess.run(
        command,
        env=CPU_ENVIRONMENT | {"JAX_NUM_CPU_DEVICES": "4"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stdout + process.stderr
