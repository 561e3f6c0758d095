"""Run M. J. Zaki's SMO assignment with the simplified solver, and write its report to assign4.txt.

Concrete's settings are chosen by cross-validation on its training file alone. It all runs on the
CPU, as the simplified solver's steps are too small for a GPU.
"""

import contextlib
import io
import json
import os
from pathlib import Path

from jaxsmo.cli import run

os.environ["JAX_PLATFORMS"] = "cpu"

ROOT = Path(__file__).parent.parent
IRIS = [("virginica", "linear"), ("versicolor", "linear"), ("versicolor", "quadratic")]
SEARCH = (
    "data/concrete-train.txt -C 1,10,100 --kernel linear,quadratic,gaussian --spread 0.25,0.5,1"
)


def run_jaxsmo(command: str) -> str:
    """What a command prints."""
    with contextlib.chdir(ROOT), contextlib.redirect_stdout(io.StringIO()) as output:
        if status := run(command.split()):
            raise SystemExit(status)
    return output.getvalue()


def build_section(arguments: str) -> str:
    command = f"fit {arguments} --solver simplified"
    return f"$ jaxsmo {command}\n\n{run_jaxsmo(command)}"


def main() -> None:
    parts = [
        build_section(f"data/iris-{name}.txt data/iris-{name}.txt 1 0.001 {kernel}")
        for name, kernel in IRIS
    ]

    command = f"tune {SEARCH} --solver simplified"
    trials = json.loads(run_jaxsmo(f"{command} --json"))["trials"]
    names = {"linear": "linear", "polynomial": "quadratic", "rbf": "gaussian"}
    settings = [
        f"{trial['C']:g} 0.001 {names[trial['kernel']]} {trial.get('spread', '')}".strip()
        for trial in trials
    ]
    ranking = "".join(
        f"{trial['score']:.4f}  {text}\n" for trial, text in zip(trials, settings, strict=True)
    )
    parts.append(f"$ jaxsmo {command}\n\nfive-fold accuracy, then C EPS KERNEL [SPREAD]\n{ranking}")
    parts.append(build_section(f"data/concrete-train.txt data/concrete-test.txt {settings[0]}"))

    Path("assign4.txt").write_text("\n\n".join(parts))
    print("wrote assign4.txt")


if __name__ == "__main__":
    main()
