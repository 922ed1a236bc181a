# shellcheck shell=bash
# Python environments for the suites. Source it after common.sh. They are kept in PLAIT_ENV_CACHE,
# which checkouts may share, or else in build-envs.

# conda_environment NAME PACKAGE...
# Makes the conda-forge environment NAME unless it has these packages already, and puts it first
# on PATH. Its folder is left in $environment.
conda_environment() {
  local cache=${PLAIT_ENV_CACHE:-$PWD/build-envs}
  environment=$cache/$1
  shift
  mkdir -p "$cache"
  (
    flock 9
    [[ -f $environment/packages.txt && $(<"$environment/packages.txt") == "$*" ]] && exit
    if ! command -v micromamba >/dev/null; then
      echo "micromamba is needed to install $*; see https://mamba.readthedocs.io" >&2
      exit 1
    fi
    echo "Installing $* in $environment"
    action=create
    [[ -d $environment/conda-meta ]] && action=install
    micromamba "$action" --yes --quiet --prefix "$environment" --override-channels \
      --channel conda-forge "$@" || {
      echo "micromamba could not install $*" >&2
      exit 1
    }
    echo "$*" >"$environment/packages.txt"
  ) 9>"$environment.lock" || return
  export PATH=$environment/bin:$PATH
}

# PyTorch for the CPU, which PyPI offers only with gigabytes of CUDA.
torch_environment() {
  conda_environment torch python=3.13 "pytorch-cpu>=2.14" numpy ml_dtypes pip
}
