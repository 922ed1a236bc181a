#!/usr/bin/env bash
# The Java and Rust examples, built against an installed plait and run on several ranks.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
# shellcheck source=tests/install/prefix.sh
source tests/install/prefix.sh

need_packages default-jdk-headless libjna-java bindgen clang rustc
install_in_scratch

echo "Java"
jna=/usr/share/java/jna.jar
javac -Xlint:all,-path -Werror -cp $jna -d "$scratch/java" examples/java/*.java \
  tests/install/FailingReduction.java
java=(java -cp "$jna:$scratch/java" -Djna.library.path="$libraries")
expect_from_ranks 3 'allreduce \[6, 7, 1\], type 1000, direct call \[6, 7\]' "${java[@]}" Allreduce
expect_from_ranks 2 'quotient.*' "${java[@]}" FailingReduction 2>"$scratch/log"
grep -q ArithmeticException "$scratch/log" || fail "the reduction's exception was not shown"

echo "Rust"
make --silent -C examples/rust OUT_DIR="$scratch/rust" RUSTC=/usr/bin/rustc RUSTFLAGS=-Dwarnings
expect_from_ranks 4 'sum \[4.0, 6.0, 2.0\], max \[3, 0, 34359738368\]' "$scratch/rust/allreduce"
! PLAIT_TRANSPORT=pigeon "$scratch/rust/allreduce" 2>"$scratch/log" || fail "a bad setting passed"
grep -q PLAIT_TRANSPORT "$scratch/log" || fail "the error does not name its cause"

echo "bindgen lays out every struct as the C compiler does"
/usr/bin/rustc --test --cap-lints allow "$scratch/rust/bindings.rs" -o "$scratch/rust/layouts"
"$scratch/rust/layouts" | grep 'test_layout_plait_config ... ok'
