# shellcheck shell=bash
# What the suites in tests/suites share. Sourcing it makes $scratch, a folder that goes at the end.
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
# shellcheck source=scripts/python-env.sh
source scripts/python-env.sh

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export PLAIT_CACHE_DIR=$scratch/cache
unset PYTHONUNBUFFERED # with it, the ranks' lines would be written in pieces

# code_in PAGE LANGUAGE [PATTERN]
# Prints the page's blocks in that language, or those that match. It fails if there is none.
code_in() {
  awk -v opening="\`\`\`$2" -v pattern="${3-}" '
    inside && /^```/ { inside = 0; if (block ~ pattern) { printf "%s", block; found = 1 } }
    inside { block = block $0 "\n" }
    $0 == opening { inside = 1; block = "" }
    END { exit !found }' "$1" || fail "$1 has no block of $2 ${3:+with $3}"
}

# expect_lines COUNT PATTERN COMMAND...
# The command must succeed, and print that many lines that end in the pattern.
expect_lines() {
  local count=$1 pattern=$2 output
  shift 2
  output=$(timeout 120 "$@" </dev/null) || fail "$* failed: $output"
  [[ $(grep -c -- "$pattern\$" <<<"$output") == "$count" ]] ||
    fail "$* printed '$output', and not '$pattern' $count times"
}

# expect_from_ranks COUNT PATTERN PROGRAM...
expect_from_ranks() { expect_lines "$1" "$2" plait-run -n "$1" "${@:3}"; }

# commands_in PAGE PATTERN: the page's block of commands, less those that install something.
commands_in() { code_in "$1" sh "$2" | grep -vE '^(sudo|pip install) '; }

# expect_from_page COUNT PATTERN PAGE COMMAND_PATTERN
# As expect_lines, for the page's block of commands.
expect_from_page() {
  local commands
  commands=$(commands_in "$3" "$4")
  expect_lines "$1" "$2" bash -ec "$commands"
}

# Runs a command, and makes warnings errors if it compiles the PyTorch backend.
with_strict_compiler() { CXX="g++ -Wall -Wextra -Wshadow -Werror" "$@"; }

# build_wheel BUILD_TYPE [PIP OPTION...]
# The system's Python builds it and newer ones run it, which tests the stable ABI.
build_wheel() {
  need_build_packages python3-dev python3-venv
  /usr/bin/python3 -m venv "$scratch/system"
  "$scratch/system/bin/pip" wheel --quiet --no-deps --wheel-dir "$scratch" \
    --config-settings build-dir="$scratch/wheel-build" --config-settings cmake.build-type="$1" \
    --config-settings cmake.define.PLAIT_WERROR=ON "${@:2}" .
}

# install_wheel [PACKAGE...]
# The current environment outlives this checkout, so the wheel goes in a layer over it.
install_wheel() {
  local layer=$scratch/${environment##*/}
  python -m venv --system-site-packages --without-pip "$layer"
  PATH=$layer/bin:$PATH
  python -m pip install --quiet --no-compile "$scratch"/plait-*.whl "$@"
}
