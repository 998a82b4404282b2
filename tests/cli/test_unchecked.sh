#!/usr/bin/env bash
# What was not checked shows wherever a verdict does.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

DATA=$ROOT/tests/data/tflite

custom_operator() {
    echo 'operand { name: "x" type: FLOAT32 shape { dim: 4 } } input: "x" output: "y"
          operand { name: "y" type: FLOAT32 shape { dim: 4 } }
          operation { type: "Mine" extype: "Custom" input: "x" output: "y" }' >m.recipe
}

test_a_custom_operator_qualifies_every_verdict() {
    custom_operator
    for command in 'check m.recipe' 'import m.recipe --fix' 'check m' 'show m' 'fix m'; do
        # shellcheck disable=SC2086
        expect 0 modelrepo $command
        out_has 'partly checked'
        out_has 'not checked: the inside of tflite.custom.Mine'
        # shellcheck disable=SC2086
        expect 0 modelrepo $command --json
        json_is '[.unchecked[] | .kind, .hazards]' '["operator",0]'
    done
    sql_is 'SELECT model, kind, hazards FROM unchecked' 'm|operator|0'
    sql_is 'SELECT count(*) FROM hazards' 0
    expect 0 modelrepo list --json
    json_is '.models[0].unchecked' 1
    expect 0 modelrepo check m --sarif m.sarif
    equal "$(jq -c '[.runs[0].results[] | .ruleId, .level]' m.sarif)" '["not-checked","note"]'
    expect 0 modelrepo report -o page.html
    has page.html 'not checked: the inside of tflite.custom.Mine'
    expect 0 c_api check m
    out_has 'notice m:1: not checked: the inside of tflite.custom.Mine'
    expect 0 modelrepo fsck

    expect 0 modelrepo push remote
    expect 0 modelrepo pull remote --db pulled.db
    expect 0 modelrepo sql --db pulled.db 'SELECT reason FROM unchecked'
    out_has tflite.custom.Mine
}

test_optimize_and_extract_do_not_call_clean_what_check_fails() {
    expect 0 modelrepo import "$DATA/planned.tflite"
    expect 0 modelrepo extract planned:1 --from v --to o1 --name part --json
    json_is '[.hazards, .unchecked[].hazards]' '[1,1]'
    expect 1 modelrepo check part
    expect 0 modelrepo extract planned:1 --from v --to o1 --name again
    out_has 'partly checked: 1 hazard'
    expect 0 modelrepo show part
    out_has 'partly checked: 1 hazard'
    expect 0 modelrepo optimize part
    out_has 'an analysis of the file finds 1 hazard there'
}

test_a_target_that_names_the_operator_covers_it() {
    custom_operator
    echo '{"rules": [{"ops": ["tflite.custom.Mine"], "effect": "none"}]}' >mine.json
    expect 0 modelrepo check m.recipe --target mine.json
    out_has 'm.recipe  no hazards under target mine'
    out_lacks checked
}

test_a_later_opset_and_training_graphs_are_named() {
    mkmodel later.onnx 'opset 99; input x: float32[4]; y = Relu(x); return y'
    expect 0 modelrepo check later.onnx --target tflite --json
    json_is '[.unchecked[].kind]' '["opset"]'
    # An empty training_info, which is field 20.
    { cat "$EXAMPLE" && printf '\242\001\000'; } >training.onnx
    expect 0 modelrepo check training.onnx --target none
    out_has 'not checked: the graphs of its training_info'
}

# If g really is [N,4], the sum fits u and overwrites it, although u is an output.
test_no_rewrite_rests_on_a_declared_shape() {
    local batch model
    for batch in N 2; do
        model="input x: float32[$batch,4]; g = com.example.Op(x); declare g: float32[3,$batch,4]
               u = Softmax(x)"
        mkmodel "bare$batch.onnx" "$model; y = Add(u, g); return y, u"
        expect 0 modelrepo import "bare$batch.onnx" --json
        json_is '[.unchecked[].kind]' '["declaration","operator"]'
        expect 0 bash -c "$(jq -r '.unchecked[0].remedy' "$OUT")"
        out_has '1 copy'
        out_lacks 'merely declares'
        expect 0 modelrepo optimize "bare$batch"
        sql_is "SELECT max(version) FROM versions WHERE model = 'bare$batch'" 2

        mkmodel "kept$batch.onnx" "$model; c = Concat(u, axis=0); y = Add(c, g); return y, u"
        expect 0 modelrepo import "kept$batch.onnx"
        expect 0 modelrepo optimize "kept$batch"
        sql_is "SELECT max(version) FROM versions WHERE model = 'kept$batch'" 1
    done
    expect 0 modelrepo optimize bareN:1
    out_has 'merely declares'
}

# The first release imported each of these under its own tflite target.
released_store() { gzip -dc "$DATA/released.db.gz" >models.db; }

test_a_corrected_target_that_finds_more_fails_the_check() {
    released_store
    local remedy="modelrepo fix 'it'\\''s:1' --target tflite"
    expect 1 modelrepo check "it's"
    out_has 'has been corrected'
    out_has "$remedy"
    out_lacks 'no hazards'
    expect 1 modelrepo check "it's" --json
    json_is '[.hazards[].kind, .unchecked[].kind]' '["not-checked","corrected-target"]'
    sql_is "SELECT kind FROM hazards WHERE model LIKE 'it%'" not-checked
    expect 1 c_api check "it's"
    out_has 'not-checked -1'
    expect 1 c_api fix "it's"
    expect 1 modelrepo fix "it's"
    expect 0 bash -c "$remedy"
    expect 0 modelrepo check "it's"
    out_has "it's:2  no hazards under target tflite"
}

test_a_corrected_target_that_finds_no_more_is_only_named() {
    released_store
    expect 0 modelrepo check plain
    out_has 'partly checked'
    out_has "today's definition finds no hazard"
    expect 0 modelrepo check plain --target tflite
    out_lacks checked
}

test_a_teams_own_target_with_a_built_in_name_is_not_corrected() {
    echo '{"name": "tflite", "rules": []}' >mine.json
    expect 0 modelrepo import "$DATA/view_chain_i32.tflite" --target mine.json
    expect 0 modelrepo check view_chain_i32
    out_lacks checked
}

run_tests
