#!/usr/bin/env bash
# The PyTorch backend on the oldest release, from a wheel that has it ready-built. python.sh tests a
# recent release. These take much longer, and run only on request:
#   tests/suites/pytorch.sh training [RELEASE...]          DDP, FSDP2, torch.compile, changing groups
#   tests/suites/pytorch.sh distributed_test [RELEASE...]  the whole of PyTorch's own suite
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

training='ddp_with_many_buckets or fsdp2 or compiled_ddp'

run_pytest() { python -m pytest --quiet -p no:cacheprovider "$@"; }

check_oldest() {
  local prebuilt=$scratch/prebuilt
  with_strict_compiler python -m plait.torch.prebuild "$prebuilt"
  build_wheel Debug --config-settings cmake.define.PLAIT_TORCH_PREBUILT="$prebuilt"
  python -m pip install --quiet --no-compile --no-deps --force-reinstall "$scratch"/plait-*.whl
  rm -r "$prebuilt"

  run_pytest tests/python/test_torch_{training,accelerator,loader}.py \
    -k "$training or accelerator or importing_torch"
  python tests/python/pytorch_suite.py --at-least 10 \
    '^test_(all_gather|all_reduce_sum|barrier|broadcast|gather|isend|reduce_sum|scatter|send_recv(_any_source)?)$'
  [[ ! -e $PLAIT_CACHE_DIR ]] || fail "the ready-built module was not used"
}

check_training() {
  with_strict_compiler python -m plait.torch.prebuild
  run_pytest tests/python/test_torch_training.py -k "$training or functional_collectives"
  run_pytest tests/python/test_torch_membership.py
}

check_distributed_test() { python tests/python/pytorch_suite.py; }

check=${1:-oldest}
case $check in
  oldest) releases=("${torch_releases[0]}") ;;
  training) releases=("${torch_releases[@]}") ;;
  distributed_test) releases=("${torch_releases[0]}" "${torch_releases[-1]}") ;;
  *) fail "the choices are training and distributed_test" ;;
esac
(($# < 2)) || releases=("${@:2}")

need_packages g++ netbase
build_wheel Debug
for release in "${releases[@]}"; do
  (
    echo "PyTorch $release"
    torch_release_environment "$release"
    install_wheel expecttest pytest
    "check_$check"
  )
done
