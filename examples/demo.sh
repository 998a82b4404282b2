#!/usr/bin/env bash
# The main job on two_branch.onnx, in a temporary folder. usage: demo.sh [FOLDER-OF-MODELREPO]
set -euo pipefail

examples=$(cd "$(dirname "$0")" && pwd)
PATH=$(realpath "${1:-$examples/../build}"):$PATH
unset MODELREPO_DB
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$examples/two_branch.onnx" .

# step STATUS COMMENT ARGUMENT...: shows one command, runs it and insists on its exit status.
step() {
    local want=$1 got=0 shown=modelrepo word
    printf '\n# %s\n' "$2"
    shift 2
    for word; do
        if [[ $word == *' '* ]]; then shown+=" \"$word\""; else shown+=" $word"; fi
    done
    echo "\$ $shown"
    modelrepo "$@" || got=$?
    if ((got != want)); then
        echo "demo: expected exit status $want, but got $got" >&2
        exit 1
    fi
}

step 0 'A convolution feeds two branches, and the first starts with a PReLU.' import two_branch.onnx
step 0 'Hazards are rows of a SQL view.' sql 'SELECT kind, node, tensor, reader FROM hazards WHERE latest'
step 1 'check explains them, and exits with 1.' check two_branch
step 0 'One copy repairs it.' fix two_branch
step 0 'Store reference outputs.' record two_branch
step 1 'With buffers shared as the target says, the original is wrong...' verify two_branch:1 --emulate
step 0 '...and the repaired version is right.' verify two_branch --emulate
step 0 'This is the line for CI.' verify
step 0 'The repaired model is ordinary ONNX.' export two_branch -o fixed.onnx
