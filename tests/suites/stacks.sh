#!/usr/bin/env bash
# Runs the recipes of docs/stacks.md with and without PLAIT_REPLACE_GLOO=1. Their results must be
# the same to the last bit, and with the variable no process may start a thread of gloo's.
#   tests/suites/stacks.sh            Accelerate, Trainer and Lightning
#   tests/suites/stacks.sh --all      every stack
#   tests/suites/stacks.sh STACK...   those whose programs are tests/stacks/with_STACK.py
# shellcheck source=scripts/suite.sh
source "$(dirname "$0")/../../scripts/suite.sh"

# recipes_of STACK: the page's blocks of commands that run its program.
recipes_of() { code_in docs/stacks.md sh "with_$1[.]py"; }

# run_isolated FOLDER COMMANDS
# Frameworks send statistics and look for a cloud, so the commands get only loopback. cat waits for
# ranks that outlive their parent, and daemons end with the namespace. strace notes the name of
# every thread, however briefly that lives.
run_isolated() (
  mkdir -p "$1" && ln -s "$PWD/tests" "$1" && cd "$1" || exit
  TMPDIR=$(mktemp -dp "$scratch" XXX) # short, since Ray keeps sockets there
  export TMPDIR PLAIT_LOG=info RAY_DEDUP_LOGS=0
  strace --follow-forks --seccomp-bpf --trace=prctl --output=threads \
    timeout --signal=KILL 400 unshare --net --uts --pid --mount-proc --kill-child \
    bash -eo pipefail -c "ip link set lo up; hostname localhost; mount -t tmpfs shm /dev/shm
      { $2; } 2>&1 | cat" </dev/null &>log || fail "$2 failed: $(tail -n 100 log)"
)

gloos_thread='PR_SET_NAME, "gloo_tcp_loop'
count() { grep -ac "$@" || true; }
results_in() { grep -a '^result of rank' "$1/log" | sort; }

# compare FOLDER COMMANDS
compare() {
  local gloo=$1/gloo plait=$1/plait stood_in='runs on plait in place of gloo' groups
  run_isolated "$gloo" "${2//PLAIT_REPLACE_GLOO=1/}"
  run_isolated "$plait" "$2"

  groups=$(count "$gloos_thread" "$gloo/threads")
  ((groups >= 2)) || fail "without the variable, gloo did not start on both ranks"
  (($(count "$stood_in" "$gloo/log") == 0)) || fail "plait started without the variable"
  (($(count "$gloos_thread" "$plait/threads") == 0)) || fail "gloo started in spite of the variable"
  (($(count "$stood_in" "$plait/log") == groups)) || fail "plait did not start wherever gloo did"

  [[ $(results_in "$gloo" | cut -d: -f1 | uniq | wc -l) == 2 ]] || fail "a rank has no results"
  diff <(results_in "$gloo") <(results_in "$plait") || fail "plait's results are not gloo's"
  echo "  plait stood in for gloo $groups times, and $(results_in "$gloo" | wc -l) results are equal"
}

# check_class_for_torchft FOLDER, after compare.
check_class_for_torchft() {
  run_isolated "$1/class" "python tests/stacks/with_torchft.py plait.torchft.ProcessGroupPlait"
  (($(count "$gloos_thread" "$1/class/threads") == 0)) || fail "gloo started under plait's class"
  diff <(results_in "$1/gloo") <(results_in "$1/class") || fail "the class's results are not gloo's"
  echo "  plait's own class gives the same results"
}

case ${1-} in
  "") stacks=(accelerate trainer lightning) ;;
  --all) mapfile -t stacks < <(basename -a -s .py tests/stacks/with_*.py | cut -d_ -f2-) ;;
  *) stacks=("$@") ;;
esac
recipes=$(for stack in "${stacks[@]}"; do recipes_of "$stack"; done)
read -ra packages < <(sed -n 's/^pip install //p' <<<"$recipes" | xargs)

if ! unshare --net --mount true; then
  echo "Skipped: the stacks run in namespaces, which need root and a / that is a mount point."
  exit
fi
need_packages g++ hostname iproute2 mount netbase strace
build_wheel Debug
torch_environment
install_wheel "${packages[@]}"
python -m plait.torch.prebuild >/dev/null

unset PLAIT_REPLACE_GLOO
PYTHON_EXEC=$(command -v python) # torchrun is the environment's, and not the layer's
export PYTHON_EXEC OMP_NUM_THREADS=1 TORCH_EXTENSIONS_DIR=$scratch/extensions
for stack in "${stacks[@]}"; do
  echo "$stack"
  compare "$scratch/$stack" "$(commands_in docs/stacks.md "with_${stack}[.]py")"
  [[ $stack != torchft ]] || check_class_for_torchft "$scratch/$stack"
done
