"""The package's import structure."""

import ast
import collections
import subprocess
import sys

from tests.support.environment import ROOT_DIRECTORY

LAYERS = [
    *("errors", "files", "backend", "runtime", "problems", "data", "kernels", "solvers", "model"),
    *("formats", "compression", "training", "model_selection", "api", "sklearn", "cli", "__main__"),
]
SOURCES = sorted((ROOT_DIRECTORY / "jaxsmo").rglob("*.py"))


def iterate_imported_modules(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def get_imported_layers(source):
    """The layers that a source imports. Importing from the package root counts as `api`."""
    names = [f"{name}.api".split(".") for name in iterate_imported_modules(source)]
    return {name[1] if name[1] in LAYERS else "api" for name in names if name[0] == "jaxsmo"}


def test_imports_follow_layer_order():
    assert get_imported_layers("import jaxsmo.files\nfrom jaxsmo import cli, fit") == {
        "files",
        "cli",
        "api",
    }
    assert get_imported_layers("import jaxsmo") == {"api"}
    for path in SOURCES:
        layer = path.relative_to(ROOT_DIRECTORY / "jaxsmo").parts[0].removesuffix(".py")
        if layer != "__init__":
            assert get_imported_layers(path.read_text()) <= set(
                LAYERS[: LAYERS.index(layer) + 1]
            ), path


def test_class_names_are_unique():
    paths = [path for path in SOURCES if path.parent.name != "sklearn"]  # scikit-learn's names
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text()))]
    names = collections.Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_importing_changes_no_jax_setting():
    code = (
        "import jax; before = dict(jax.config.values); import jaxsmo; jaxsmo.fit([[0], [1]], [0, "
        "1]); assert before == jax.config.values"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
