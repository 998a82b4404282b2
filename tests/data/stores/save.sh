#!/usr/bin/env bash
# Saves a small store in the program's current format, for the test that every later program still
# reads it. Run it when a new format is released. usage: save.sh PROGRAM
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export MODELREPO_DB=$scratch/models.db

"$1" import "$here/../../../examples/two_branch.onnx" --fix --record
"$1" tag two_branch@stable two_branch:2
"$1" verify
format=$(sqlite3 "$MODELREPO_DB" 'PRAGMA user_version')
gzip -9n <"$MODELREPO_DB" >"$here/format-$format.db.gz"
