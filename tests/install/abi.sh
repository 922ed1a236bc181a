# shellcheck shell=bash
# The ABI as text: functions and types in plait.abi, and in constants.txt the values of the
# enumerations, which no function's type holds. Source it after common.sh.

# describe_abi FOLDER
# Describes the library in build-install.
describe_abi() {
  need_packages abigail-tools
  mkdir -p "$1"
  abidw --headers-dir include --header-file /usr/include/dlpack/dlpack.h --drop-private-types \
    --exported-interfaces-only --drop-undefined-syms --no-architecture --no-corpus-path \
    --no-comp-dir-path --no-elf-needed --no-show-locs --no-parameter-names --type-id-style hash \
    --suppressions tests/install/private.ini build-install/libplait.so |
    sed "s|$PWD/||" >"$1/plait.abi"
  gcc -E -P include/plait/plait.h | grep -oE 'PLAIT_\w+ = [^,}]*\w' | sort >"$1/constants.txt"
}

# abi_is_kept OLD NEW
# Additions are fine. Otherwise it fails, and prints what was changed or removed.
abi_is_kept() {
  abidiff --no-added-syms --no-default-suppression "$1/plait.abi" "$2/plait.abi" &&
    ! grep -vxFf "$2/constants.txt" "$1/constants.txt"
}
