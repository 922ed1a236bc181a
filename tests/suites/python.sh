#!/usr/bin/env bash
# The Python package, as users install it: mypy, pytest, and part of PyTorch's own suite.
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"
checkout=$PWD

need_packages git g++ netbase openmpi-bin
build_wheel Release
torch_environment
install_wheel expecttest mpi4py pytest mypy transformers

python -m mypy &
checking_types=$!

echo "The first job compiles the PyTorch backend once"
with_strict_compiler plait-run -n 2 python -c '
import torch.distributed as dist
dist.init_process_group("plait")
dist.destroy_process_group()' 2>"$scratch/first-job" &
first_job=$!

echo "The last commit installs from a git URL, with neither PyTorch nor MPI"
(
  PATH=$scratch/system/bin:$PATH
  cd "$scratch"
  pip install --quiet --no-compile --config-settings cmake.build-type=Debug "git+file://$checkout"
  expect_from_ranks 2 'of 2: \[0.5 0.5 0.5\]' python "$checkout/examples/python/allreduce.py"
)

wait $first_job || fail "$(<"$scratch/first-job")"
[[ $(grep -c '^plait: compiling' "$scratch/first-job") == 1 ]] || fail "$(<"$scratch/first-job")"

# train_with CALL < LINES: runs train.py with the lines, which make that call, after its model.
train_with() {
  sed '/^model =/r /dev/stdin' train.py >extended.py
  grep -q "$1" extended.py
  expect_lines 1 ': 3.000' plait-run -n 2 python extended.py
}

echo "The manual's Python runs"
(
  cd "$scratch"
  code_in "$checkout/docs/python.md" c >saturate.c
  code_in "$checkout/docs/python.md" sh saturate.c | bash -e
  code_in "$checkout/docs/python.md" python >script.py
  expect_from_page 4 ': \[1.5 1.5 1.5\]' "$checkout/docs/python.md" script.py
  code_in "$checkout/docs/pytorch.md" python optimizer >train.py
  # torchrun is the environment's and not the layer's, and this host's name may not resolve.
  PYTHON_EXEC=$(command -v python) PET_LOCAL_ADDR=127.0.0.1 \
    expect_from_page 1 ': 3.000' "$checkout/docs/pytorch.md" train.py
  code_in "$checkout/docs/pytorch.md" python hook | train_with register_comm_hook
  code_in "$checkout/docs/compression.md" python | train_with compress_gradients
  code_in "$checkout/README.md" diff | sed -n 's/^[ +]//p' >readme.py
  timeout 120 plait-run -n 2 python readme.py
)

wait $checking_types
python -m pytest --quiet -p no:cacheprovider
# Left out: variants of other cases, and cases that start ranks only to find no GPU.
python tests/python/pytorch_suite.py --at-least 55 \
  '^(?!.*(full_group|profiler|_min|_product|cuda|nccl|gpu))'
