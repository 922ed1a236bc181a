#!/usr/bin/env bash
# The Python package under JAX and under Paddle, each in an environment of its own. This takes
# much longer, and runs only on request:
#   tests/suites/frameworks.sh jax-all  all of tests/jax, on the newest JAX and on the oldest
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

build_wheel Debug

test_on_ranks() {
  timeout 600 plait-run -n 3 python -m pytest --quiet --exitfirst -p no:cacheprovider "$@"
}

# jax_environment NAME REQUIREMENT
jax_environment() {
  need_packages binutils openmpi-bin netbase
  conda_environment "$1" python=3.13 pip
  pip install --quiet --no-compile "$2" pytest mypy mpi4py
  install_wheel
  # Dozens of processes import JAX, which takes seconds longer without bytecode.
  unset PYTHONDONTWRITEBYTECODE
  export PYTHONPYCACHEPREFIX=$scratch/bytecode
}

test_replacing() { python -m pytest --quiet -p no:cacheprovider tests/jax; }

check_jax() {
  jax_environment jax jax
  python -m mypy --cache-dir "$scratch/mypy" --follow-imports silent \
    --untyped-calls-exclude jax --untyped-calls-exclude jaxlib \
    python/plait/{jax,_xla}/*.py bench/python/jax_*.py
  test_replacing
  test_on_ranks tests/frameworks/test_jax.py tests/frameworks/test_jax_failures.py

  code_in docs/jax.md python 'distributed' >"$scratch/train.py"
  code_in docs/jax.md python 'plait.jax' >"$scratch/script.py"
  cd "$scratch"
  expect_from_page 4 ': 3.000' "$OLDPWD/docs/jax.md" train.py
  expect_from_page 4 ': 3.000' "$OLDPWD/docs/jax.md" script.py
}

check_jax-all() {
  export PLAIT_TEST_ALL=1
  jax_environment jax jax
  test_replacing
  jax_environment jax-oldest jax==0.10.0
  test_replacing
}

check_paddle() {
  need_packages netbase libgomp1
  paddle_environment
  install_wheel pytest
  test_on_ranks tests/frameworks/test_paddle.py

  ln -s "$PWD/examples" "$scratch"
  commands_in docs/frameworks.md paddle | (cd "$scratch" && timeout 300 bash -e) \
    &>"$scratch/launcher" || fail "$(<"$scratch/launcher")"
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
