#!/usr/bin/env bash
# The Python package under JAX and under Paddle, each in an environment of its own.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

build_wheel Debug

test_on_ranks() {
  timeout 600 plait-run -n 3 python -m pytest --quiet --exitfirst -p no:cacheprovider "$@"
}

check_jax() {
  conda_environment jax python=3.13 pip
  pip install --quiet --no-compile jax pytest mypy
  install_wheel
  python -m mypy --cache-dir "$scratch/mypy" --untyped-calls-exclude jax python/plait/jax/*.py
  test_on_ranks tests/frameworks/test_jax.py tests/frameworks/test_jax_failures.py

  code_in docs/frameworks.md python >"$scratch/script.py"
  cd "$scratch"
  expect_from_page 4 ': 3.000' "$OLDPWD/docs/frameworks.md" script.py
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
