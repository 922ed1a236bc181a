#!/usr/bin/env bash
# plait as other projects get it, installed or fetched, and the ABI that they rely on.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"
# shellcheck source=tests/install/prefix.sh
source tests/install/prefix.sh
# shellcheck source=tests/install/abi.sh
source tests/install/abi.sh

need_packages git g++ clang binutils jq
install_in_scratch
cp -r tests/install/consumer "$scratch/source"
docs=$PWD/docs
code_in "$docs/installing.md" cmake FetchContent >"$scratch/source/fetch.cmake"
code_in "$docs/mpi.md" c >"$scratch/source/mpi.c"
version=$(sed -n 's/^#define PLAIT_VERSION "\(.*\)"/\1/p' include/plait/plait.h)
soname=libplait.so.${version%%.*}

needed_by() { objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }'; }

# check_program shared|static PROGRAM
check_program() {
  local linked=static
  [[ $(needed_by "$2") != *"$soname"* ]] || linked=shared
  [[ $linked == "$1" ]] || fail "$2 has the $linked library"
  expect_from_ranks 3 "plait $version: 3" "$2"
}

# build_consumer FOLDER [CMAKE OPTION...]
build_consumer() { (cd "$scratch/source" && build "$@"); }

check_consumer() {
  local language
  for language in c cpp; do
    check_program shared "$1/$language-plait"
    check_program static "$1/$language-static"
  done
}

echo "The install is whole, has one version, and mentions neither the checkout nor its first place"
for tool in plait-{run,info,status,bench}; do "$prefix/bin/$tool" --help >/dev/null; done
[[ $(pkg-config --modversion plait) == "$version" && -f $libraries/libplait.so.$version ]] ||
  fail "the installed version is not $version"
! grep -rIF -e "$PWD" -e "$scratch" "$prefix" || fail "those lines hold absolute paths"

echo "The shared libraries export what the headers declare, and the static ones only plait_ names"
diff <(gcc -E -P include/plait/plait.h | grep -oP 'plait_\w+(?=\()' | sort -u) \
  <(nm -jD --defined-only "$libraries/libplait.so" | grep -v ^plait_private_ | sort)
diff <(grep -oP 'plait_\w+(?=\(\w)' include/plait/plait_mpi.h | sort -u) \
  <(nm -jD --defined-only "$libraries/libplait_mpi.so" | sort)
! nm -jg --defined-only "$libraries"/*.a | grep -v '^plait_' || fail "those lack the prefix"

echo "The debug libraries check PLAIT_ASSERT, and those of a default build have no trace of it"
has_assertions() { [[ $(nm -j --undefined-only "$@") == *__assert_fail* ]]; }
has_assertions "$libraries"/libplait{,_mpi}.so || fail "the debug libraries have no assertions"
configure build-release
build_targets build-release plait plait_static plait_mpi plait_mpi_static
for library in libplait{,_mpi}.{so,a}; do
  [[ -f build-release/$library ]] || fail "the release $library was not built"
  ! has_assertions "build-release/$library" || fail "the release $library has assertions"
done

echo "The fault tests have a wrapper for every function of libc that can fail"
! nm -jD --undefined-only "$libraries"/libplait{,_mpi}.so | grep -oP '^\w+(?=@GLIBC)' |
  grep -vxE -f tests/faults_startup/sure_calls.txt |
  grep -vxF -f <(grep -ohP '^\w*WRAP\([^,]+, \K\w+' tests/faults_startup/*.c) ||
  fail "those are neither wrapped nor in tests/faults_startup/sure_calls.txt"

echo "The ABI is the recorded one, or adds to it"
describe_abi "$scratch/abi"
abi_is_kept tests/install/baseline "$scratch/abi" ||
  fail "the ABI has changed: undo that, or raise the major version and run scripts/record-abi"

echo "The comparison lets an addition pass, and no removal or change"
# edited_abi SED_SCRIPT
edited_abi() {
  cp -rT "$scratch/abi" "$scratch/edited"
  sed -i "$1" "$scratch/edited"/*
}
edited_abi "/<elf-symbol name='plait_wait'/d; /name='plait_wait'/,/<.function-decl>/d; /_AUTH = /d"
abi_is_kept "$scratch/edited" "$scratch/abi" >/dev/null || fail "an addition was taken for a change"
for edit in "s/'plait_wait'/'plait_await'/g" "s/_AUTH = 7/_AUTH = 70/" \
  "/name='plait_wait'/,/<.function-decl>/{/<parameter/d}" \
  "/<function-decl name='plait_comm_create_from_mpi'/,/<.function-decl>/{/<parameter/d}" \
  "s/name='plait_config' size-in-bits='/&1/" "s/name='DLTensor' size-in-bits='/&1/"; do
  edited_abi "$edit"
  ! abi_is_kept "$scratch/abi" "$scratch/edited" >/dev/null || fail "$edit went unnoticed"
done

echo "C and C++ link either library through the CMake package"
build_consumer "$scratch/found" -DCMAKE_PREFIX_PATH="$prefix" \
  -DPLAIT_COMPONENTS="static;mpi;mpi_static"
check_consumer "$scratch/found"

echo "The shared library needs none of its dependencies' development files"
mkdir "$scratch/app"
cp "$scratch/source/main.c" "$scratch/app"
code_in "$docs/installing.md" cmake find_package >"$scratch/app/CMakeLists.txt"
(cd "$scratch/app" && PKG_CONFIG_LIBDIR=$scratch build build -DCMAKE_PREFIX_PATH="$prefix")
check_program shared "$scratch/app/build/app"
for component in static unknown; do
  ! PKG_CONFIG_LIBDIR=$scratch build_consumer "$scratch/bare" -DCMAKE_PREFIX_PATH="$prefix" \
    -DPLAIT_COMPONENTS=$component &>"$scratch/log" || fail "the component $component was found"
  grep -q "The component $component is missing" "$scratch/log" || fail "$(<"$scratch/log")"
done

echo "C links either library through pkg-config"
(cd "$scratch/source" && code_in "$docs/installing.md" sh libplait.a | bash -e)
LD_LIBRARY_PATH=$libraries check_program shared "$scratch/source/shared"
check_program static "$scratch/source/static"

echo "So does a program with MPI, either way"
export OMPI_MCA_rmaps_base_oversubscribe=1
(
  cd "$scratch/source"
  LD_LIBRARY_PATH=$libraries expect_from_page 8 'counts 4' "$docs/mpi.md" mpirun
)
for program in "$scratch"/found/c-{mpi,mpi_static}; do
  expect_lines 2 'counts 2' mpirun.openmpi -n 2 "$program"
done

echo "FetchContent builds the last commit with clang, DLPack 1.x and nothing optional"
conda_environment dlpack "dlpack>=1"
fetched=$scratch/fetched
CC=clang CXX=clang++ build_consumer "$fetched" -DPLAIT_URL="file://$PWD" \
  -DPLAIT_COMMIT="$(git rev-parse HEAD)" -DPLAIT_COMPONENTS=static -DPLAIT_WERROR=ON \
  -DPLAIT_DLPACK_INCLUDE_DIR="$environment/include" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
  -DPLAIT_WITH_{OPENSSL,PMIX,REDIS,MPI}=OFF
! needed_by "$fetched/_deps/plait-build/$soname" |
  grep -E 'ssl|crypto|redis|pmix|mpi' || fail "those were switched off"

echo "It brings no tools, tests, examples, install rules or compiler flags"
commands=$fetched/compile_commands.json
! jq -r '.[].file' "$commands" | grep -E '/plait-src/(tools|bench|tests|examples)/' ||
  fail "those were built"
own=$(jq -r --arg own "$scratch/source/" '.[] | select(.file | startswith($own)).command' "$commands")
[[ $own == *"$environment/include"* ]] || fail "DLPack's header was not passed on: $own"
! grep -E ' -[DWfm]|/plait-src/(src|transports)' <<<"$own" || fail "those have plait's flags"
cmake --install "$fetched" --prefix "$scratch/unwanted" >/dev/null
[[ ! -e $scratch/unwanted ]] || fail "the consumer's install holds plait"

echo "When asked it gives the tools too, and its plait-run starts the consumers"
build_consumer "$fetched" -DPLAIT_BUILD_TOOLS=ON
PATH=$fetched/_deps/plait-build:$PATH check_consumer "$fetched"
