#!/usr/bin/env bash
# Runs one of ONNX's suites, which must pass as many tests as docs/operators.md says.
# usage: suite.sh DRIVER VERSION FOLDER
set -euo pipefail

driver=$1 version=$2 folder=$3
here=$(dirname "$0")

row=$(grep -F "| $version ${folder##*/} |" "$here/../../../../docs/operators.md")
IFS='|' read -r _ _ least _ <<<"$row"
exec "$driver" "$folder" "$least" "$here/faulty-$version.txt"
