# shellcheck shell=bash
# A machine on which nothing was prepared. Source it after scripts/suite.sh.
# shellcheck source=scripts/debian-root.sh
source scripts/debian-root.sh

# make_bare_root PYTHON_FOLDER
# Sets $bare to a command that runs another in a root with a shell, the C and C++ runtimes and that
# Python. It runs as an ordinary user, with only loopback, and can write only /tmp and $home.
make_bare_root() {
  need_packages bubblewrap
  debian_root bare-root bookworm --include=bash,dash,coreutils,libstdc++6
  home=$(mktemp -d -p "${scratch:?}")
  mkdir "$home/etc"
  echo "127.0.0.1 localhost bare" >"$home/etc/hosts"
  echo "user:x:1000:1000::$home:/bin/bash" >"$home/etc/passwd"
  bare=(bwrap --unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL --die-with-parent
    --hostname bare --clearenv --setenv HOME "$home" --chdir "$home"
    --setenv PATH "$home/.local/bin:$1/bin:/usr/bin:/bin" --proc /proc --dev /dev --tmpfs /tmp)
  local folder
  for folder in bin lib lib64 usr; do bare+=(--ro-bind "$root/$folder" "/$folder"); done
  bare+=(--ro-bind "$home/etc" /etc --ro-bind "$1" "$1" --bind "$home" "$home" --remount-ro /)

  ! find "$root" "$1" -name 'libuv*.so*' -o -name 'libhiredis*' -o -name cc1 -o -name cc1plus |
    grep . || fail "the root is not bare"
  [[ $("${bare[@]}" id -u) == 1000 ]] || fail "the root's user is not an ordinary one"
}
