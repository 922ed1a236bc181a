# shellcheck shell=bash
# The ABI as text: functions and types in a file for each library, and in constants.txt the values of
# the enumerations, which no function's type holds. Source it after common.sh.
described=(plait plait_mpi)

# describe_abi FOLDER
# Describes the libraries in build-install.
describe_abi() {
  need_packages abigail-tools
  mkdir -p "$1"
  local library
  for library in "${described[@]}"; do
    abidw --headers-dir include --header-file /usr/include/dlpack/dlpack.h --drop-private-types \
      --exported-interfaces-only --drop-undefined-syms --no-architecture --no-corpus-path \
      --no-comp-dir-path --no-elf-needed --no-show-locs --no-parameter-names --type-id-style hash \
      --suppressions tests/install/private.ini "build-install/lib$library.so" |
      sed "s|$PWD/||" >"$1/$library.abi"
  done
  gcc -E -P include/plait/plait.h | grep -oE 'PLAIT_\w+ = [^,}]*\w' | sort >"$1/constants.txt"
}

# abi_is_kept OLD NEW
# Additions are fine. Otherwise it fails, and prints what was changed or removed.
abi_is_kept() {
  local library
  for library in "${described[@]}"; do
    abidiff --no-added-syms --no-default-suppression "$1/$library.abi" "$2/$library.abi" || return
  done
  ! grep -vxFf "$2/constants.txt" "$1/constants.txt"
}
