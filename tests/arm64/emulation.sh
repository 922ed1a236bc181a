# shellcheck shell=bash
# Runs programs for ARM64 under qemu-user. Source it after scripts/suite.sh.
# shellcheck source=scripts/debian-root.sh
source scripts/debian-root.sh

# make_arm64_root NAME PACKAGES
# Unpacks the packages, named with commas between them, in $root. Sets $on_arm64 to a command that
# runs another with that root's libraries. Programs of either architecture can start each other.
make_arm64_root() {
  need_packages util-linux mount
  # Debian 12's qemu crashes when a forked child of a process with threads starts a thread.
  debian_root qemu trixie --include=qemu-user
  local qemu=$root/usr/bin/qemu-aarch64
  debian_root "$1" bookworm --architectures=arm64 --include="$2"
  # The start of an ELF file for ARM64, and the bits of it that count.
  local magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
  local mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
  mkdir -p "${scratch:?}/binfmt"
  # Since Linux 6.7 a user namespace can have interpreters of its own, so the host is left as it is.
  # shellcheck disable=SC2016,SC2034 # the inner shell expands them, and the caller uses it
  on_arm64=(env QEMU_LD_PREFIX="$root" unshare --map-root-user --mount bash -ec
    'mount -t binfmt_misc none "$0"; echo "$1" >"$0/register"; exec "${@:2}"'
    "$scratch/binfmt" ":arm64:M::$magic:$mask:$qemu:P")
}
