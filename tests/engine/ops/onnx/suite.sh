#!/usr/bin/env bash
# Runs one of ONNX's suites, which must pass as many tests as docs/operators.md says. The data does
# not name its version, so the number of tests tells it. One that is not listed gives status 77.
# usage: suite.sh DRIVER FOLDER
set -euo pipefail

driver=$1 folder=$2
here=$(dirname "$0")

tests=("$folder"/test_*/)
if ! row=$(grep -E "^\| ([0-9.]+ )?${folder##*/} \|.* ${#tests[@]} \|$" \
    "$here/../../../../docs/operators.md"); then
    echo "docs/operators.md lists no suite like $folder, of ${#tests[@]} tests" >&2
    exit 77
fi
IFS='|' read -r _ suite least _ <<<"$row"
read -r version _ <<<"$suite"
exec "$driver" "$folder" "$least" "$here/faulty.txt" "$version"
