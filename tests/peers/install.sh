#!/usr/bin/env bash
# Installs the pinned peers under FOLDER, unless they are there. usage: install.sh FOLDER
#
#   python/     a virtual environment with requirements.txt
#   opencv4/    the last OpenCV 4, to put in front of that on PYTHONPATH
#   torch/      PyTorch for the CPU, from conda-forge, with executorch.txt
#   seaweedfs/  an S3 server, from conda-forge
set -euo pipefail

folder=$1
requirements=$(dirname "$0")/requirements.txt

# once NAME PINS COMMAND...: makes $folder/NAME anew, unless it was completed with these pins.
once() {
    local prefix=$folder/$1 pins=$2
    shift 2
    [[ ! -f $prefix/pins || $(<"$prefix/pins") != "$pins" ]] || return 0
    echo "Installing $prefix"
    rm -rf "$prefix"
    "$@" "$prefix"
    echo "$pins" >"$prefix/pins"
}

from_pypi() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --no-deps --requirement "$requirements"
}

# beside_python PACKAGE PREFIX
beside_python() {
    "$folder/python/bin/pip" install --quiet --disable-pip-version-check --no-deps --target "$2" "$1"
}

# from_conda_forge PACKAGE... PREFIX
from_conda_forge() {
    command -v micromamba >/dev/null || { echo "micromamba is needed to install $1" >&2 && exit 1; }
    micromamba create --yes --channel conda-forge --prefix "${*: -1}" "${@:1:$#-1}" | tail -n 20
}

torch=(pytorch-cpu=2.14.1 python=3.13 numpy=2)
once python "$(<"$requirements")" from_pypi
opencv4=opencv-python-headless==4.14.0.94
once opencv4 "$opencv4" beside_python "$opencv4"
once torch "${torch[*]}" from_conda_forge "${torch[@]}"
"$folder/torch/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
    --requirement "$(dirname "$0")/executorch.txt"
once seaweedfs seaweedfs=4.18 from_conda_forge seaweedfs=4.18
