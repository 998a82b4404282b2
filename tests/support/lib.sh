# shellcheck shell=bash
# What end-to-end scripts share. A script sources this file, defines functions named test_*, and
# ends with run_tests. Each test runs in an empty folder of its own, stops at the first command
# that fails, and finds modelrepo and the programs of tests/tools on its PATH:
#
#     test_a_missing_store_is_named() {
#         mkmodel m.onnx 'input x: float32[4]; y = Relu(x); return y'
#         expect 2 modelrepo list
#         err_has 'models.db'
#     }

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=${BUILD:-$ROOT/build}
EXAMPLE=$ROOT/examples/two_branch.onnx
export ROOT BUILD EXAMPLE PATH=$BUILD:$BUILD/tests/tools:$PATH
unset MODELREPO_DB MODELREPO_TARGET MODELREPO_ISA NO_COLOR

SKIPPED=77
INAPPLICABLE=78

fail() {
    echo "$*" >&2
    exit 1
}

# expect STATUS COMMAND...: runs it, with stdout in the file $OUT and stderr in the file $ERR.
expect() {
    local want=$1 got=0
    shift
    "$@" >"$OUT" 2>"$ERR" || got=$?
    ((got == want)) || fail "$* exited with $got, not $want:"$'\n'"$(cat "$OUT" "$ERR")"
}

# Assertions on the last command given to expect. Texts are literal.
has() { grep -qF -- "$2" "$1" || fail "no '$2' in:"$'\n'"$(cat "$1")"; }
lacks() { ! grep -qF -- "$2" "$1" || fail "unwanted '$2' in:"$'\n'"$(cat "$1")"; }
out_has() { has "$OUT" "$1"; }
err_has() { has "$ERR" "$1"; }
out_lacks() { lacks "$OUT" "$1"; }
err_lacks() { lacks "$ERR" "$1"; }

# equal GOT WANT
equal() { [[ $1 == "$2" ]] || fail "got '$1', not '$2'"; }

# json_is FILTER WANT: compares what jq makes of the last stdout; strings come without quotes.
# Adding 0 has every version of jq print 1.0 as 1.
json_is() { equal "$(jq -rc "walk(numbers += 0) | $1" "$OUT")" "$2"; }

# sql_is QUERY WANT: asks the stock sqlite3 shell about ./models.db.
sql_is() { equal "$(sqlite3 -readonly models.db "$1")" "$2"; }

# A test skips when something that it needs is missing, which fails in CI. One that belongs to
# another way of running its script is inapplicable, and is not counted.
skip() { exit $SKIPPED; }
inapplicable() { exit $INAPPLICABLE; }
needs_samples() { [[ -n ${SAMPLES:-} ]] || skip; }

# Gives $PYTHON, which has tests/peers/requirements.txt, and $TORCH_PYTHON.
needs_peers() {
    [[ -n ${PEERS:-} ]] || skip
    export PYTHON=$PEERS/python/bin/python TORCH_PYTHON=$PEERS/torch/bin/python
    export PYTHONDONTWRITEBYTECODE=1 ORT_DISABLE_TELEMETRY=1
}

run_tests() {
    local name status failures=0 scratch
    scratch=$(mktemp -d)
    for name in $(compgen -A function "test_${CASE:-}"); do
        mkdir "$scratch/$name"
        OUT=$scratch/$name.out ERR=$scratch/$name.err
        (
            set -eEo pipefail
            trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
            cd "$scratch/$name"
            "$name"
        ) >"$scratch/$name.log" 2>&1
        status=$?
        if ((status == 0)); then
            echo "[       OK ] $name"
        elif ((status == SKIPPED)); then
            echo "[  SKIPPED ] $name"
        elif ((status != INAPPLICABLE)); then
            cat "$scratch/$name.log"
            echo "[  FAILED  ] $name"
            failures=$((failures + 1))
        fi
    done
    chmod -R u+w "$scratch"
    rm -rf "$scratch"
    ((failures == 0))
}
