#!/usr/bin/env bash
# Install what the tests need into .venv, or into $VENV, and run them. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}
[ -d "$venv" ] || "${PYTHON:-python3}" -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --editable ".[test]"
"$venv/bin/python" -m pytest "$@"
