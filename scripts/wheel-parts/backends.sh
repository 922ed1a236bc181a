# shellcheck shell=bash
# The ready-built PyTorch backends of scripts/wheel --all.

# build_backends WHEEL MODULES NOTICES
build_backends() (
  package=${scratch:?}/package
  python -m zipfile --extract "$1" "$package"

  # manylinux_2_28 promises only the C++ runtime of GCC 7, so the modules link to that. The few
  # later functions come from PyTorch's libraries, or else are copied in from the compiler's static
  # one and hidden. The compiler is GCC 12, since a later <iostream> needs the runtime's start-up.
  conda_environment wheel-libstdcxx libstdcxx-ng=7.5
  old_runtime=${environment:?}/lib/libstdc++.so.6
  conda_environment wheel-gxx gxx_impl_linux-64=12.4 sysroot_linux-64=2.28
  x86_64-conda-linux-gnu-g++ -dumpspecs >"$scratch/gxx.specs"
  compiler=(x86_64-conda-linux-gnu-g++ -specs="$scratch/gxx.specs" -s "$old_runtime"
    -static-libstdc++ "-Wl,--exclude-libs,ALL" -ffile-prefix-map="$package/="
    -ffile-prefix-map="${environments:?}/=")

  read -ra pythons <<<"${PYTHONS:-3.11 3.12 3.13}"
  read -ra releases <<<"${RELEASES:-${torch_releases[*]:?}}"
  for version in "${pythons[@]}"; do
    python_environment "$version"
    printf '%s\n' "${releases[@]}" | PYTHONPATH=$package xargs --max-procs="$(nproc)" -I {} \
      python scripts/wheel-parts/backend.py {} "$2" "$3" "${compiler[@]}"
  done
)
