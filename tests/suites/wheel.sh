#!/usr/bin/env bash
# The wheel of scripts/wheel, on a machine that has only Python. This takes much longer, and runs
# only on request:
#   tests/suites/wheel.sh --all [FOLDER]  also the ready-built backends, the wheel for ARM64 and the
#                                         source distribution. FOLDER has them, if they are built
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"
# shellcheck source=tests/wheel/bare-root.sh
source tests/wheel/bare-root.sh
# shellcheck source=tests/arm64/emulation.sh
source tests/arm64/emulation.sh

[[ ${1---all} == --all ]] || fail "the only option is --all"
need_packages gcc libc6-dev make cmake pkg-config binutils unzip openmpi-bin redis-server netbase
dist=$(realpath "${2:-$scratch/dist}")
(($# > 1)) || DIST=$dist scripts/wheel "$@"
wheel=$(echo "$dist"/plait-*-abi3-manylinux_2_28_x86_64.whl)
checkout=$PWD
averages='of 2: \[0.5 0.5 0.5\]'

# check_contents WHEEL
check_contents() (
  cd "$(mktemp -d -p "$scratch")"
  unzip -q "$1"
  binaries=(plait/_core.abi3.so plait/lib/libplait.so.0 ./*.data/scripts/plait-{run,info,bench})
  sections=$(readelf --dynamic "${binaries[@]}")
  ! grep -E 'NEEDED|PATH' <<<"$sections" |
    grep -vE '\[(lib(c|m|dl|rt|pthread)|ld-linux-[-a-z0-9]+)\.so\.[0-9]\]' ||
    fail "the wheel needs more than glibc"
  ! nm -jD --defined-only "${binaries[@]:0:2}" | grep -vE '^(plait_|PyInit_|$)|:$' ||
    fail "the wheel exports those"
  ! readelf --dynamic plait/_xla/libplait_xla_mpi.so | grep -E 'NEEDED|PATH' |
    grep -vE '\[(plait_core\.so|(libc|libpthread|ld-linux-[-a-z0-9]+)\.so\.[0-9])\]' ||
    fail "the library for XLA needs more than glibc and the extension"
  ! grep -rlF -e "$checkout" -e "$environments" . || fail "those name folders of this machine"
  for notice in libuv OpenSSL hiredis hwloc; do
    grep -qi copyright ./*.dist-info/licenses/$notice.txt || fail "$notice has no notice"
  done
)

# install_in_bare_root PYTHON_FOLDER
install_in_bare_root() {
  make_bare_root "$1"
  cp "$wheel" examples/python/allreduce.py "$home"
  pip download --quiet --no-deps --dest "$home" cloudpickle
  "${bare[@]}" pip install --quiet --no-index --find-links . --no-compile "${wheel##*/}"
}

echo "The wheel needs only glibc, hides the libraries in it, and has their notices"
check_contents "$wheel"

echo "It installs and runs without a compiler, libuv or root rights"
python_environment 3.13
install_in_bare_root "$environment"
expect_lines 2 "$averages" "${bare[@]}" plait-run -n 2 python allreduce.py
expect_lines 1 'every pair of ranks can talk' "${bare[@]}" plait-run -n 3 plait-info
expect_lines 1 'rank 1 .* 2-3,6-7' env HWLOC_THISSYSTEM=0 \
  HWLOC_SYNTHETIC='pack:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)' \
  sh -c "$home/.local/bin/plait-run -n 2 --show-binding true 2>&1"
"${bare[@]}" plait-run -n 2 --bind plait-bench -b 1K -e 1K >/dev/null
export PYTHONUSERBASE=$home/.local PATH=$home/.local/bin:$PATH
cd "$home"

echo "It runs on glibc 2.28"
sysroot=$(cd "$checkout" && conda_environment glibc sysroot_linux-64=2.28 >&2 &&
  echo "$environment/x86_64-conda-linux-gnu/sysroot")
PLAIT_TRANSPORT=tcp PLAIT_TLS=1 expect_from_ranks 2 "$averages" \
  "$sysroot/lib64/ld-2.28.so" --library-path "$sysroot/lib64" "$(command -v python)" allreduce.py

echo "mpirun starts it, through the system's PMIx"
expect_lines 2 "$averages" mpirun.openmpi --oversubscribe -n 2 python allreduce.py

echo "C programs build with its CMake package and with pkg-config"
cp "$checkout/tests/install/consumer/main.c" .
code_in "$checkout/docs/installing.md" cmake find_package >CMakeLists.txt
code_in "$checkout/docs/installing.md" sh 'python -m plait' | bash -e >/dev/null
for program in build/app ./app; do expect_lines 3 ': 3' "${bare[@]}" plait-run -n 3 $program; done

echo "It uses TLS and Redis beside other copies of its libraries"
gcc -shared -fPIC "$checkout/tests/wheel/other_copies.c" -o other_copies.so
port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
redis-server --bind 127.0.0.1 --port "$port" --save '' >/dev/null &
redis=$!
trap 'kill $redis; rm -rf "$scratch"' EXIT
beside=(env LD_PRELOAD="$PWD/other_copies.so" PLAIT_TRANSPORT=tcp PLAIT_TLS=1
  PLAIT_STORE="redis://127.0.0.1:$port")
expect_from_ranks 2 "$averages" "${beside[@]}" python allreduce.py
expect_from_ranks 2 ': 1' "${beside[@]}" build/app

cd "$checkout"
unset PYTHONUSERBASE

echo "JAX's own collectives run on it"
(
  conda_environment jax python=3.13 pip
  pip install --quiet --no-compile jax
  cp "$wheel" "$scratch"
  install_wheel jax
  code_in docs/jax.md python distributed >"$scratch/train.py"
  expect_lines 2 ': 3.000' plait-run -n 2 --replace-jax python "$scratch/train.py"
)

(($#)) || exit 0

echo "The wheel for ARM64 runs under qemu-user"
arm_wheel=$(echo "$dist"/plait-*-abi3-manylinux_2_28_aarch64.whl)
check_contents "$arm_wheel"
make_arm64_root arm64-python python3.11,libstdc++6
pip install --quiet --no-compile --only-binary=:all: --platform manylinux_2_28_aarch64 \
  --python-version 3.11 --target "$scratch/arm64" "$arm_wheel"
run_on_arm64=("${on_arm64[@]}" "$scratch/arm64/bin/plait-run" -n 2)
expect_lines 1 'kernels:  neon' "${run_on_arm64[@]}" "$scratch/arm64/bin/plait-info"
PYTHONPATH=$scratch/arm64 PLAIT_TRANSPORT=tcp PLAIT_TLS=1 expect_lines 2 "$averages" \
  "${run_on_arm64[@]}" "$root/usr/bin/python3.11" examples/python/allreduce.py

echo "The source distribution installs"
need_build_packages
python -m venv --system-site-packages "$scratch/from-source"
"$scratch/from-source/bin/pip" install --quiet --no-compile --no-cache-dir \
  --config-settings cmake.build-type=Debug "$dist"/plait-*.tar.gz
PATH=$scratch/from-source/bin:$PATH \
  expect_from_ranks 2 "$averages" python examples/python/allreduce.py

# The releases whose test environments have PyPI's build.
for release in ${RELEASES:-2.11 2.15 2.16}; do
  echo "With PyPI's PyTorch $release and no compiler, a program written for gloo trains on plait"
  torch_release_environment "$release"
  install_in_bare_root "$environment"
  cp tests/wheel/train.py "$home"
  expect_lines 4 'on plait: 3.000' "${bare[@]}" \
    env PLAIT_REPLACE_GLOO=1 torchrun --nproc-per-node 4 train.py
done
