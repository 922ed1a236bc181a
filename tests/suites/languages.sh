#!/usr/bin/env bash
# The Java and Rust examples, built against an installed plait and run on several ranks.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"
# shellcheck source=tests/install/prefix.sh
source tests/install/prefix.sh

need_packages default-jdk-headless libjna-java bindgen clang rustc
install_in_scratch
cp -r docs examples tests/install/FailingReduction.java "$scratch"
cd "$scratch"

echo "Java"
LD_LIBRARY_PATH=$libraries \
  expect_from_page 3 'allreduce \[6, 7, 1\], type 1000, direct call \[6, 7\]' docs/frameworks.md javac
jna=/usr/share/java/jna.jar
javac -Xlint:all,-path -Werror -cp $jna -d classes examples/java/*.java FailingReduction.java
expect_from_ranks 2 'quotient.*' java -cp $jna:classes -Djna.library.path="$libraries" \
  FailingReduction 2>log
grep -q ArithmeticException log || fail "the reduction's exception was not shown"

echo "Rust"
RUSTC=/usr/bin/rustc RUSTFLAGS=-Dwarnings \
  expect_from_page 4 'sum \[4.0, 6.0, 2.0\], max \[3, 0, 34359738368\]' docs/frameworks.md bindgen
! PLAIT_TRANSPORT=pigeon build-rust/allreduce 2>log || fail "a bad setting passed"
grep -q PLAIT_TRANSPORT log || fail "the error does not name its cause"

echo "bindgen lays out every struct as the C compiler does"
/usr/bin/rustc --test --cap-lints allow build-rust/bindings.rs -o layouts
./layouts | grep 'test_layout_plait_config ... ok'
