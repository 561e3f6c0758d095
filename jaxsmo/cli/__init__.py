"""The command line. JAX is imported only when a command needs it."""

import functools
import gc
import os
import sys

import typer

from jaxsmo.cli.commands import app
from jaxsmo.cli.text import print_note
from jaxsmo.errors import InputError


def main(*command: str) -> None:
    """The `jaxsmo` program, or one `command` of it."""
    gc.set_threshold(500_000)  # importing and tracing make many objects, and little garbage
    for stream in (sys.stdout, sys.stderr):  # a terminal has its own encoding; a file gets UTF-8
        encoding = stream.encoding if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    status = run([*command, *sys.argv[1:]])
    # Exit immediately: an interrupted solve may still be running on another thread.
    sys.stderr.flush()
    os._exit(status)


# Programs of their own, for scripts such as svm-grid that take the path of an executable.
svm_train_main = functools.partial(main, "svm-train")
svm_predict_main = functools.partial(main, "svm-predict")


def run(arguments: list[str]) -> int:
    """Run a command and return its exit status. A user error prints one line, no traceback."""
    try:
        status = app(arguments or ["--help"], "jaxsmo", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except typer.TyperException as error:
        print_note(f"error: {error.format_message()}")
        return 2
    except InputError as error:
        print_note(f"error: {error}")
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except BrokenPipeError:
        pass
    except OSError as error:
        print_note(f"error: {error}")
    except (MemoryError, RuntimeError, ValueError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            print_note(
                "error: out of memory: give a smaller --memory, or use fewer rows or more devices"
            )
        elif "gloo" in str(error).lower() or "nccl" in str(error).lower():
            print_note("error: lost contact with another host, so no model was saved")
        else:
            raise
    return 1
