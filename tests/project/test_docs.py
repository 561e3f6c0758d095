"""The examples in the docstrings, the docs and the notebook."""

import ast
import contextlib
import doctest
import importlib.util
import inspect
import io
import json
import re
import runpy
import shlex
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsmo
from jaxsmo import sklearn as estimators
from tests.support.datasets import make_samples
from tests.support.environment import DATA_DIRECTORY, ROOT_DIRECTORY

PUBLIC = [getattr(module, name) for module in (jaxsmo, estimators) for name in module.__all__]
# reference.md is generated from the docstrings, whose examples have their own test.
PAGES = [ROOT_DIRECTORY / "README.md"] + [
    page for page in sorted((ROOT_DIRECTORY / "docs").glob("*.md")) if page.name != "reference.md"
]
# A code block, and its output if a `text` block follows directly or after one line of prose.
EXAMPLE_PATTERN = re.compile(
    r"^```(python|pycon|sh|console)\n(.*?)^```\n(?:\n*(?:[^`#\n][^\n]*\n+)?```text\n(.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
COMMAND_PATTERN = re.compile(r"^(?:\$ )?jaxsmo (.*)\n((?:(?!\$ |jaxsmo ).*\n)*)", re.MULTILINE)
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def assert_output_matches(expected, actual):
    """Compare as doctest does: `...` matches any text, and runs of whitespace are equal."""
    is_equal = doctest.OutputChecker().check_output(expected, actual, DOCTEST_FLAGS)
    assert is_equal, f"documented output:\n{expected}\nactual output:\n{actual}"


def run_commands(code, run_cli, is_session, has_output):
    """Run a block's commands and return their output, checking any that a session shows."""
    output = ""
    for command, expected in COMMAND_PATTERN.findall(code.replace("\\\n", "")):
        # The other commands are synopses, whose files do not exist.
        if is_session or has_output or re.search(r"data/|\.npz", command):
            result = run_cli(*shlex.split(command, comments=True))
            assert result.status == 0, (command, result.err)
            output += result.out
            if is_session and expected.strip():
                assert_output_matches(expected, result.out)
    return output


def run_examples(text, run_cli):
    """Run a page's code blocks in order, and compare every output that it shows."""
    namespace = {"__name__": "example"}
    for language, code, expected in EXAMPLE_PATTERN.findall(text):
        if "onnxruntime" in code and not importlib.util.find_spec("onnxruntime"):
            continue
        if language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, namespace, "", None, 0)
            runner = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS)
            assert not runner.run(example, clear_globs=False).failed, code
            namespace |= example.globs
            continue
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stream:
                exec(code, namespace)
            output = stream.getvalue()
        else:
            output = run_commands(code, run_cli, language == "console", bool(expected))
        if expected:
            assert_output_matches(expected, output)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name == "python.md"))
        for page in PAGES
        if re.search(r"```py|^(\$ )?jaxsmo ", page.read_text(), re.MULTILINE)
    ],
)
def test_page_examples_run_and_print_the_documented_output(page, run_cli, tmp_path):
    shutil.copytree(DATA_DIRECTORY, tmp_path / "data")
    run_examples(page.read_text(), run_cli)


@pytest.mark.parametrize(
    "template",
    [
        "```python\nprint('Usage: jaxsmo')\n```\n\n```text\n{}\n```\n",
        "```pycon\n>>> print('Usage: jaxsmo')\n{}\n```\n",
        "```sh\njaxsmo --help\n```\n\nIt prints:\n\n```text\n{}\n```\n",
        "```console\n$ jaxsmo --help\n{}\n```\n",
    ],
    ids=["python", "pycon", "sh", "console"],
)
def test_incorrect_documented_output_is_detected(run_cli, template):
    run_examples(template.format("Usage: jaxsmo..."), run_cli)
    with pytest.raises(AssertionError):
        run_examples(template.format("Usage: other..."), run_cli)


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__qualname__)
def test_public_docstring_has_passing_example(public, tmp_path, monkeypatch):
    # Parse the source, because dataclasses generate a missing __doc__.
    docstring = ast.get_docstring(ast.parse(inspect.getsource(public)).body[0])
    assert docstring and "Example:" in docstring
    if inspect.isfunction(public):
        assert "Args:" in docstring and "Returns:" in docstring
        assert all(f"{name}:" in docstring for name in inspect.signature(public).parameters)
    monkeypatch.chdir(tmp_path)
    X, y = make_samples(80)
    namespace = {"jax": jax, "jnp": jax.numpy, "np": np, "jaxsmo": jaxsmo, "X": X, "y": y}
    namespace |= {"__name__": "example", public.__name__: public}
    example = doctest.DocTestParser().get_doctest(docstring, namespace, "", None, 0)
    failed_count, attempted_count = doctest.DocTestRunner().run(example)
    assert attempted_count and not failed_count


def test_reference_is_up_to_date():
    generated = runpy.run_path(ROOT_DIRECTORY / "scripts" / "make_reference.py")[
        "build_reference"
    ]()
    assert (ROOT_DIRECTORY / "docs" / "reference.md").read_text() == generated, (
        "run scripts/make_reference.py"
    )


@pytest.mark.slow
def test_notebook_runs_and_learns_which_features_matter(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {}
    for cell in json.loads((ROOT_DIRECTORY / "docs" / "tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert namespace["losses"][-1] < 0.7 * namespace["losses"][0]
    assert namespace["scales"][:2].max() < namespace["scales"][2:].min()


def test_tutorial_writes_accurate_predictions_with_ids(run_cli):
    text = (ROOT_DIRECTORY / "docs" / "tutorial.md").read_text().partition("## Messages")[0]
    exec(re.findall(r"```python\n(.*?)```", text, re.S)[0], {})
    commands = re.findall(r"^jaxsmo ((?:fit|predict) .*)", text, re.M)
    assert [run_cli(*shlex.split(command)).status for command in commands] == [0, 0]
    expected = pd.read_csv("later.csv", sep=";", skiprows=2, encoding="cp1252")
    merged = pd.read_csv("decisions.csv").merge(expected, on="customer_id")
    assert list(pd.read_csv("decisions.csv")) == ["customer_id", "prediction"]
    assert len(merged) == 100 and (merged.prediction == merged.status).mean() > 0.85
    report = run_cli("explain", "loans.npz", "later.csv", "--encoding", "cp1252", "--json").json
    importances = {entry["column"]: entry["importance"] for entry in report["importance"]}
    assert list(importances)[0] == "debt ratio" and "customer_id" not in importances
    assert abs(importances["opened"]) < 0.2 * importances["debt ratio"]
