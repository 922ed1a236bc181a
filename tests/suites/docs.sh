#!/usr/bin/env bash
# Runs the manual's C on 4 ranks, and follows its links. Blocks that need MPI, an install or Python
# are run by the suites that have those.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

need_build_packages
configure build
build_targets build plait plait-run
PATH=$PWD/build:$PATH
pages=(README.md docs/*.md)

echo "A suite takes each page's code in each language"
for page in "${pages[@]}"; do
  while read -r language; do
    grep -qE "code_in \"?[\$a-z/]*${page##*/}\"? $language\b" tests/suites/*.sh ||
      fail "no suite runs the $language in $page"
  done < <(sed -nE 's/^```(c|cpp|cmake|diff|java|python|rust)$/\1/p' "$page")
done

# run_c PATTERN < SOURCE
run_c() {
  gcc -std=c11 -Wall -Wextra -Werror -Iinclude -x c - -Lbuild -lplait -Wl,-rpath,"$PWD/build" \
    -o "$scratch/program"
  expect_from_ranks 4 "$1" "$scratch/program"
}

echo "The C runs"
code_in README.md c | tee "$scratch/sum.c" | run_c 'has 4 8 12'
ln -s "$PWD"/{README.md,build,include} "$scratch"
(cd "$scratch" && expect_from_page 4 'has 4 8 12' README.md sum.c)
code_in docs/c.md c plait_comm_split | run_c 'rank \([01]: 0\|[23]: 2\).5'
code_in docs/c.md c plait_reduction_set | run_c 'the first is 10'
code_in docs/c.md c plait_probe | run_c 'rank \(0 received 37\|[123] received 0\) bytes'
code_in docs/c.md c plait_sendrecv |
  run_c 'rank \(0 received 3\|1 received 0\|2 received 1\|3 received 2\)'
code_in docs/dtypes.md c | cat - tests/install/managed.c | run_c 'sum 4, deleted 1 time'

# The anchors that GitHub gives to a page's headings.
# shellcheck disable=SC2016
anchors_of() {
  sed -nE '/^```/,/^```/d; s/^#+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd 'a-z0-9_\n-'
}

echo "Every link leads somewhere"
for page in "${pages[@]}"; do
  while IFS='#' read -r file anchor; do
    target=$(dirname "$page")/${file:-${page##*/}}
    [[ -e $target ]] || fail "$page links to $file, which does not exist"
    [[ -z $anchor ]] || grep -qxF -- "$anchor" <(anchors_of "$target") ||
      fail "$page links to #$anchor, which is no heading of $target"
  done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
done
