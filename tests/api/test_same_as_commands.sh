#!/usr/bin/env bash
# The C API against the command line, on every format. Each works on a store of its own, in the
# folders api/ and cli/.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

DATA=$ROOT/tests/data
HAZARDS='.hazards[] | "\(.kind) \(.position // -1) \(.op // "") \(.tensor) \(.victim) \(.certain)"'
CASES='.cases[] | "\(.name) \(.passed)"'
REF='"\(.model):\(.version)"'

# both STATUS FILTER API_ARG... -- CLI_ARG...: each exits with STATUS. The API gives what FILTER
# makes of the command's JSON, and fails with the same message.
both() {
    local status=$1 filter=$2 api=()
    shift 2
    while [[ $1 != -- ]]; do
        api+=("$1")
        shift
    done
    shift
    (cd api && expect "$status" c_api "${api[@]}")
    cp "$OUT" api.out
    cp "$ERR" api.err
    (cd cli && expect "$status" modelrepo "$@" --json)
    json_is "$filter" "$(cat api.out)"
    # A hazard that no copy repairs is a result of the command, but a failure of the function.
    [[ $1 == fix ]] || json_is '.error // ""' "$(cat api.err)"
}

same_rows() { equal "$(sqlite3 api/models.db "$1")" "$(sqlite3 cli/models.db "$1")"; }

import_both() {
    mkdir api cli
    both 0 ".imports[] | $REF" import "$1" m -- import "$1" --name m
    both 0 empty export m first.out -- export m -o first.out
    cmp api/first.out cli/first.out
}

is_refused() {
    both 1 "$HAZARDS" check m:1 -- check m:1
    [[ -s api.out ]]
    both 1 empty run m:1 y.npz -- run m:1 -o y.npz
    both 1 empty record m:1 -- record m:1
    [[ ! -e api/y.npz && ! -e cli/y.npz ]]
}

runs_and_verifies() {
    both 0 "$HAZARDS" check m -- check m
    both 2 "$CASES" verify m -- verify m
    both 0 empty run m y.npz -- run m -o y.npz --save-inputs ../x.npz
    cmp api/y.npz cli/y.npz
    both 0 empty run m given/ ../x.npz -- run m -o given/ --inputs ../x.npz
    diff -r api/given cli/given
    both 0 empty record m -- record m
    both 0 "$CASES" verify m -- verify m
    equal "$(cat api.out)" 'default true'
    same_rows 'SELECT model, version, digest FROM versions'
    same_rows 'SELECT digest FROM cases'
}

# Needs a format that can be written, since a runner is given the exported model.
exports_and_verifies_a_runner() {
    both 0 empty export m last.out -- export m -o last.out
    cmp api/last.out cli/last.out
    both 0 "$CASES" verify m "cp $PWD/cli/y.npz {outputs}" -- verify m --runner "cp $PWD/cli/y.npz {outputs}"
    both 1 "$CASES" verify m 'exit 3' -- verify m --runner 'exit 3'
    equal "$(cat api.out)" 'default false'
    same_rows 'SELECT version, runner, passed FROM results'
}

keeps_the_store() {
    local side path
    for side in api cli; do
        cp $side/models.db $side.db
        mkdir "$side/f[o]lder"
        ln -s models.db $side/soft.npz
        ln $side/models.db $side/hard.npz
        ln -s ../models.db "$side/f[o]lder/output_0.pb"
    done
    for path in models.db 'f[o]lder/../models.db' soft.npz hard.npz; do
        both 2 empty export m "$path" -- export m -o "$path"
        err_has 'is the store itself'
        both 2 empty run m "$path" -- run m -o "$path"
        err_has 'is the store itself'
    done
    both 2 empty run m 'f[o]lder' -- run m -o 'f[o]lder'
    err_has 'is the store itself'
    cmp api/models.db api.db
    cmp cli/models.db cli.db
}

is_repaired() {
    import_both "$1"
    is_refused
    both 0 "$REF" fix m -- fix m
    equal "$(cat api.out)" m:2
    runs_and_verifies
    both 1 empty verify m:1 -- verify m:1
    keeps_the_store
}

test_onnx() {
    is_repaired "$EXAMPLE"
    exports_and_verifies_a_runner
    both 0 "$HAZARDS" check m:1 none -- check m:1 --target none
    both 2 empty check missing -- check missing
}

test_sadl() {
    is_repaired "$DATA/sadl/output_reused.sadl"
    exports_and_verifies_a_runner
}

test_tflite() {
    is_repaired "$DATA/tflite/view_chain_i32.tflite"
    exports_and_verifies_a_runner
}

test_recipe() {
    import_both "$DATA/tflite/control.recipe"
    both 0 "$REF" fix m -- fix m
    runs_and_verifies
    exports_and_verifies_a_runner
    keeps_the_store
}

test_pt2() {
    is_repaired "$DATA/pt2/expand_write/model.pt2"
    both 2 empty export m last.out -- export m -o last.out
}

test_tflite_with_a_bad_offline_plan() {
    import_both "$DATA/tflite/planned_badly.tflite"
    both 1 "$HAZARDS" check m none -- check m --target none
    equal "$(grep -c ^lifetime-overlap api.out)" 2
    is_refused
    both 0 "$REF" fix m -- fix m
    runs_and_verifies
    keeps_the_store
}

run_tests
