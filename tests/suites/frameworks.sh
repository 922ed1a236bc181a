#!/usr/bin/env bash
# The Python package under JAX and under Paddle, each in an environment of its own.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=scripts/python-env.sh
source scripts/python-env.sh
# shellcheck source=tests/install/prefix.sh
source tests/install/prefix.sh

need_build_packages python3-dev python3-venv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
unset PYTHONUNBUFFERED # with it, the ranks' lines would be written in pieces

/usr/bin/python3 -m venv "$scratch/builder"
"$scratch/builder/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" \
  --config-settings cmake.build-type=Debug --config-settings cmake.define.PLAIT_WERROR=ON .

# enter NAME PYTHON_VERSION PACKAGE...
# The framework stays in the cached environment, and this build of plait in a layer over it.
enter() {
  conda_environment "$1" "python=$2" pip
  pip install --quiet --no-compile "${@:3}" pytest mypy
  python -m venv --system-site-packages --without-pip "$scratch/$1"
  PATH=$scratch/$1/bin:$PATH
  python -m pip install --quiet "$scratch"/plait-*.whl
}

test_on_ranks() {
  timeout 600 plait-run -n 3 python -m pytest --quiet --exitfirst -p no:cacheprovider "$@"
}

check_jax() {
  enter jax 3.13 jax
  python -m mypy --cache-dir "$scratch/mypy" --untyped-calls-exclude jax python/plait/jax/*.py
  test_on_ranks tests/frameworks/test_jax.py tests/frameworks/test_jax_failures.py

  # shellcheck disable=SC2016 # the backticks are Markdown's
  sed -n '/^```python/,/^```$/{/^```/!p}' docs/frameworks.md >"$scratch/script.py"
  expect_from_ranks 2 ': 3.000' python "$scratch/script.py"
}

check_paddle() {
  enter paddle 3.11 paddlepaddle setuptools
  test_on_ranks tests/frameworks/test_paddle.py

  timeout 300 python -m paddle.distributed.launch --nproc_per_node 2 --log_dir "$scratch/log" \
    examples/paddle/train.py &>"$scratch/launcher" || fail "$(<"$scratch/launcher")"
  python examples/paddle/train.py >"$scratch/alone"
  grep -h '^rank . of 2: loss' "$scratch"/log/workerlog.* | cat "$scratch/alone" - | awk '
    { print }
    NR == 1 { alone = $NF }
    ($NF - alone) ^ 2 < 4e-10 && $NF < 0.01 { good++ }
    END { exit good != 3 }' || fail "two ranks did not learn what one learns"
}

frameworks=("$@")
(($#)) || frameworks=(jax paddle)
for framework in "${frameworks[@]}"; do
  ("check_$framework")
done
