#!/usr/bin/env bash
# On a GPU machine with 16 cores: the benchmark, and then the test suite, in under ten minutes.
# It ends with a Markdown table for docs/benchmarks.md.
#
#     bash scripts/gpu_check.sh [CASES.json]
#
# With a cases file it times a9a, ijcnn1, a9a-hard and fashion, and tunes svmguide1. ThunderSVM and
# cuML are timed too, if they can be imported.
set -u
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 XLA_PYTHON_CLIENT_PREALLOCATE=false
python -c 'import jax; print(jax.__version__, jax.devices("gpu")[0].device_kind)' || exit

cases=narrow,wide,ten-classes portable=narrow tuned=small
if [ $# -gt 0 ]; then
    cases=a9a,ijcnn1,a9a-hard,fashion portable=a9a,ijcnn1 tuned=svmguide1
fi
results=$(mktemp) status=0
trap 'rm "$results"' EXIT
benchmark() { timeout "$1" python scripts/benchmark.py "${@:2}" || status=1; }

echo "== with the Pallas kernel, where the card supports it"
benchmark 200 fits "$@" --only $cases,million --tools jaxsmo,thundersvm,cuml --timeout 30 --json "$results"
benchmark 30 tuning "$@" --case $tuned --grid libsvm --peers ""
echo "== without it"
JAXSMO_GPU_KERNEL=0 benchmark 45 fits "$@" --only $portable --tools jaxsmo

echo "== tests"
# Many processes share the card, so they spend no time on autotuning matrix products.
XLA_FLAGS=--xla_gpu_autotune_level=0 OMP_NUM_THREADS=1 \
    timeout --signal INT 290 python -m pytest -q --numprocesses 13 --dist worksteal || status=1
benchmark 10 summary "$results"
exit $status
