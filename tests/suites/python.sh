#!/usr/bin/env bash
# The Python package, as users install it: mypy, pytest, and part of PyTorch's own suite.
# `tests/suites/python.sh pytorch` runs the whole of that suite instead, on gloo and on plait.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=scripts/python-env.sh
source scripts/python-env.sh
checkout=$PWD

need_build_packages git g++ python3-dev python3-venv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The system's Python builds the wheel and a newer one runs it, which tests the stable ABI.
/usr/bin/python3 -m venv "$scratch/bare"
bare=$scratch/bare/bin
"$bare/pip" wheel --quiet --no-deps --wheel-dir "$scratch" \
  --config-settings cmake.define.PLAIT_WERROR=ON .

if [[ ${1:-} != pytorch ]]; then
  echo "Installing the last commit from a git URL, with neither PyTorch nor MPI"
  "$bare/pip" install --quiet "git+file://$checkout"
  (cd "$scratch" && "$bare/plait-run" -n 2 "$bare/python" "$checkout/examples/python/allreduce.py") |
    grep -F 'rank 1 of 2: [0.5 0.5 0.5]'
fi

torch_environment
python -m venv --system-site-packages "$scratch/full"
PATH=$scratch/full/bin:$PATH
pip install --quiet --no-compile "$scratch"/plait-*.whl expecttest pytest mypy transformers

if [[ ${1:-} == pytorch ]]; then
  python tests/python/pytorch_suite.py "${@:2}"
  exit
fi

mypy
pytest --quiet -p no:cacheprovider
# Left out: variants of other cases, and cases that start ranks only to find no GPU.
python tests/python/pytorch_suite.py --at-least 55 \
  '^(?!.*(full_group|profiler|_min|_product|cuda|nccl|gpu))'
