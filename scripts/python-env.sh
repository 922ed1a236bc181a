# shellcheck shell=bash
# What Debian does not have, from PyPI and conda-forge. Source it after common.sh. Environments are
# kept in PLAIT_ENV_CACHE, which checkouts may share, or else in build-envs. Each function leaves its
# environment's folder in $environment, and puts it first on PATH.
environments=${PLAIT_ENV_CACHE:-$PWD/build-envs}
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# use_environment INSTALLER NAME PACKAGE...
# Calls INSTALLER with the packages, unless the environment was made with just these.
use_environment() {
  local installer=$1
  environment=$environments/$2
  shift 2
  mkdir -p "$environments"
  (
    flock 9
    [[ -f $environment/packages.txt && $(<"$environment/packages.txt") == "$*" ]] && exit
    echo "Installing $* in $environment"
    "$installer" "$@" || fail "could not install $*"
    echo "$*" >"$environment/packages.txt"
  ) 9>"$environment.lock" || return
  export PATH=$environment/bin:$PATH
}

install_from_pypi() {
  need_packages python3-venv ca-certificates &&
    /usr/bin/python3 -m venv --clear "$environment" &&
    "$environment/bin/pip" install --quiet "$@"
}

# Debian has no conda client, but the conda project publishes its library on PyPI.
install_from_conda_forge() (
  folder=$environment
  pypi_environment rattler py-rattler==0.30.0 &&
    RATTLER_CACHE_DIR=$environments/downloads python scripts/conda_install.py "$folder" "$@"
)

# pypi_environment NAME PACKAGE...
pypi_environment() { use_environment install_from_pypi "$@"; }

# conda_environment NAME PACKAGE...
conda_environment() { use_environment install_from_conda_forge "$@"; }

# python_environment VERSION. It has only what the wheel needs.
python_environment() { conda_environment "python-$1" "python=$1" numpy pip; }

# The minor releases of PyTorch that plait supports.
# shellcheck disable=SC2034 # for the scripts that source this
torch_releases=(2.9 2.10 2.11 2.12 2.13 2.14 2.15 2.16)

# PyTorch for the CPU, which PyPI offers only with gigabytes of CUDA.
torch_environment() {
  conda_environment torch python=3.13 "pytorch-cpu>=2.14" numpy ml_dtypes pip
}

# torch_release_environment MINOR_RELEASE. conda-forge lacks 2.11 and the newest releases.
torch_release_environment() {
  case $1 in
    2.14) conda_environment torch-2.14 python=3.13 pytorch-cpu=2.14 numpy ml_dtypes pip ;;
    2.9 | 2.1[023])
      conda_environment "torch-$1" "python>=3.11,<3.13" "pytorch-cpu=$1" numpy ml_dtypes pip
      ;;
    *)
      conda_environment "torch-$1" python=3.12 pip
      pip install --quiet --no-compile "torch==$1.*" numpy ml_dtypes
      ;;
  esac
}

paddle_environment() {
  conda_environment paddle python=3.11 pip
  pip install --quiet --no-compile paddlepaddle setuptools
}
