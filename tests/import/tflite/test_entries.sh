#!/usr/bin/env bash
# Every subgraph that can run is checked. The files are those of files.py, and litert.py shows that
# they go wrong in LiteRT.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

DATA=$ROOT/tests/data/tflite

test_a_hazard_outside_the_first_subgraph_is_found_and_repaired() {
    for model in second_signature composite call_once; do
        expect 1 modelrepo check "$DATA/$model.tflite" --json
        json_is '[.hazards[].node, .unchecked]' '["1/mul_3",[]]'
        expect 0 modelrepo import "$DATA/$model.tflite" --fix
        expect 0 modelrepo export "$model" -o fixed.tflite
        expect 0 modelrepo check fixed.tflite
        out_has 'fixed.tflite  no hazards'
    done
    expect 0 modelrepo fsck
}

test_a_composite_runs_its_decomposition() {
    expect 1 modelrepo check "$DATA/composite.tflite" --prove
    out_has '1 of 2 outputs changed'
    expect 0 modelrepo import "$DATA/composite.tflite" --fix
    out_has 'outputs identical'
    expect 0 modelrepo run composite --inputs "$DATA/counter.p.npy"
    out_has '0 10 20 30'
}

test_a_signature_is_proved_on_its_own_inputs() {
    expect 1 modelrepo check "$DATA/second_signature.tflite" --prove
    out_has '1 of 2 outputs changed'
    expect 0 modelrepo import "$DATA/second_signature.tflite" --fix
    out_has 'outputs identical'
    sql_is "SELECT name FROM nodes WHERE latest AND op = 'Entry'" chain
    expect 0 modelrepo show second_signature --json
    json_is .entries '["plain","chain"]'
}

test_a_signature_is_lent_its_inputs() {
    echo '{"rules": [{"ops": ["tflite.NEG"], "effect": "overwrite", "when": "is_input"}]}' >neg.json
    expect 1 modelrepo check "$DATA/second_signature.tflite" --target neg.json --prove --json
    json_is '[.hazards[] | .kind, .tensor, .proven]' \
        '["input-overwritten","p",true,"input-overwritten","x",true]'
}

test_the_first_signature_runs_whatever_the_others_need() {
    expect 0 modelrepo import "$DATA/harmless_signature.tflite" --record
    expect 0 modelrepo verify
    expect 0 modelrepo verify --emulate
    expect 0 modelrepo plan harmless_signature -o plan.csv
    expect 0 modelrepo check harmless_signature --plan plan.csv
    expect 0 modelrepo report -o page.html
}

test_a_released_version_is_checked_from_its_file() {
    gzip -dc "$DATA/released.db.gz" >"old store.db"
    local -x MODELREPO_DB="old store.db"
    expect 0 modelrepo verify second_signature
    expect 0 modelrepo check harmless_signature
    out_has 'an analysis of the file finds no hazard there'
    echo mine >whole.tflite
    for model in second_signature call_once; do
        expect 1 modelrepo check "$model" --json
        json_is '[.unchecked[] | select(.kind == "subgraph") | .hazards]' '[1]'
        expect 0 env -u MODELREPO_DB bash -c \
            "$(jq -r '.unchecked[] | select(.kind == "subgraph") | .remedy' "$OUT")"
        expect 0 modelrepo check "$model"
        out_has "$model:3  no hazards"
    done
    has whole.tflite mine
}

test_a_remedy_keeps_the_target_that_was_given() {
    gzip -dc "$DATA/released.db.gz" >models.db
    jq '.name = "mine"' "$ROOT/sql/targets/tflite.json" >'my target.json'
    expect 1 modelrepo check second_signature --target 'my target.json' --json
    expect 0 bash -c "$(jq -r '.unchecked[].remedy' "$OUT")"
    expect 0 modelrepo check second_signature
    out_has 'second_signature:3  no hazards under target mine'
}

test_a_signature_that_cannot_be_read_is_named_and_the_rest_is_checked() {
    expect 1 modelrepo check "$DATA/unknown_type.tflite" --json
    json_is '[.hazards[].node, .unchecked[].kind]' '["2/mul_3","subgraph"]'
    expect 0 modelrepo import "$DATA/unknown_type.tflite" --fix
    expect 0 modelrepo export unknown_type -o fixed.tflite
    expect 0 modelrepo check fixed.tflite
    out_has 'not checked: 1 of its 3 subgraphs'
}

test_blockwise_weights_are_checked_and_run_from_the_store() {
    expect 1 modelrepo check "$DATA/blockwise.tflite" --json
    json_is '[.hazards[].node]' '["1/mul_3"]'
    expect 0 modelrepo import "$DATA/blockwise.tflite" --fix
    expect 0 modelrepo export blockwise -o fixed.tflite
    expect 0 modelrepo check fixed.tflite
    expect 0 modelrepo run "$DATA/blockwise.tflite" --unverified -o direct.npz
    expect 0 modelrepo record blockwise --outputs direct.npz
    expect 0 modelrepo verify blockwise --exact
}

test_a_subgraph_that_nothing_calls_is_named() {
    echo 'graph { } operand { name: "x" type: INT8 } input: "x" output: "x"' >m.recipe
    expect 0 modelrepo import m.recipe
    expect 0 modelrepo check m
    out_has 'not checked: 1 of its 2 subgraphs'
}

run_tests
