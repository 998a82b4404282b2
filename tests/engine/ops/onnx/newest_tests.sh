#!/usr/bin/env bash
# Prints the folder of the onnx package's node tests. If PYTHON lacks that version of the package,
# its pip fetches it into the user's cache. usage: newest_tests.sh PYTHON
set -euo pipefail

python=$1
version=1.21.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/modelrepo/onnx-$version
tests=onnx/backend/test/data/node

installed=$("$python" -c '
import importlib.metadata, sys
for package in importlib.metadata.distributions(name="onnx"):
    if package.version == sys.argv[1]:
        print(package.locate_file(sys.argv[2]))
        break
' "$version" "$tests")

if [[ -d $installed ]]; then
    echo "$installed"
    exit
fi
if [[ ! -d $cache/$tests ]]; then
    echo "fetching onnx $version into $cache" >&2
    "$python" -m pip install --quiet --no-deps --no-compile --only-binary :all: \
        --target "$cache" "onnx==$version" >&2
fi
echo "$cache/$tests"
