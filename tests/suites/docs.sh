#!/usr/bin/env bash
# Compiles the C in the README and docs/, and runs each whole program on 4 ranks. Checks that every
# link between the pages leads somewhere.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

# shellcheck disable=SC2119
need_build_packages
cmake -S . -B build --log-level=WARNING
cmake --build build --parallel "$(nproc)" --target plait plait-run >/dev/null
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

awk -v folder="$scratch" '
  /^```/ { file = "" }
  file { print >file }
  /^```c$/ { page = FILENAME; gsub("/", "-", page); file = folder "/" page "-" FNR ".c" }
' README.md docs/*.md

programs=0
for source in "$scratch"/*.c; do
  echo "${source##*/}"
  if grep -q '^int main(void)' "$source" && ! grep -q plait_mpi "$source"; then
    gcc -std=c11 -Wall -Wextra -Werror -Iinclude "$source" -Lbuild -lplait \
      -Wl,-rpath,"$PWD/build" -o "$scratch/program"
    timeout 60 build/plait-run -n 4 "$scratch/program" >"$scratch/output"
    [[ $(grep -c '^rank [0-3]' "$scratch/output") == 4 ]] || fail "$(cat "$scratch/output")"
    programs=$((programs + 1))
  else
    # An excerpt goes in a function that has the names that excerpts take for granted.
    need_packages libopenmpi-dev
    {
      echo '#include <plait/plait_mpi.h>'
      grep '^#' "$source" || true
      echo 'void excerpt(int argc, char **argv, plait_comm *comm, const plait_reduction *sum,'
      echo '             struct DLManagedTensorVersioned *managed) {{'
      grep -v '^#' "$source"
      echo '}}'
    } | mpicc -std=c11 -Werror -fsyntax-only -Iinclude -x c -
  fi
done
((programs >= 2)) || fail "found only $programs whole programs"

for page in README.md docs/*.md; do
  while read -r target; do
    [[ -e $(dirname "$page")/$target ]] || fail "$page links to $target, which does not exist"
  done < <(grep -oP '\]\(\K(?!https?:)[^)#]+' "$page")
done
