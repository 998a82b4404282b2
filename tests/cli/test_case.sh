#!/usr/bin/env bash
# The case command, and the ways in which a failing case could turn green unnoticed.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# add OFFSET: a version of m whose output y is off by that much, and z by twice that.
add() {
    mkmodel m.onnx "input x: float32[4]; y = Add(x, $1); z = Add(y, $1); return y, z"
    expect 0 modelrepo import m.onnx --target none
}

# m:1 has an outside reference, from which m:2 is 0.5 and 1 away.
broken_since_golden() {
    add 0.0
    expect 0 modelrepo run m -o golden.npz
    expect 0 modelrepo record m --case torch --outputs golden.npz
    add 0.5
}

test_set_changes_the_tolerance_and_not_the_reference() {
    broken_since_golden
    expect 0 modelrepo case export m torch -o before.npz
    expect 0 modelrepo case set m torch --atol 1e-3
    expect 1 modelrepo verify
    expect 0 modelrepo case set m torch --atol 0.6
    expect 1 modelrepo verify --json
    json_is '[.cases[0].outputs[].passed]' '[true,false]'
    expect 0 modelrepo case set m torch --output z --atol 1.1
    expect 0 modelrepo case set m torch --rtol 0
    expect 0 modelrepo verify --json
    json_is '.cases[0] | [.producer, .recorded_on, .override, [.outputs[].atol * 10 | round]]' \
        '["file:golden.npz",1,null,[6,11]]'
    expect 0 modelrepo case export m torch -o after.npz
    cmp before.npz after.npz
    expect 0 modelrepo case list
    out_has '--rtol 0 --atol 0.6; z: --atol 1.1'
    expect 0 modelrepo case list --json
    json_is '[.cases[].samples]' '[1]'
    expect 0 modelrepo verify m:1 --exact --outputs after.npz
    expect 0 modelrepo case export m torch -o folder/
    expect 0 modelrepo verify m:1 --exact --outputs folder
}

test_what_makes_no_sense_changes_nothing() {
    broken_since_golden
    expect 2 modelrepo case set m torch
    expect 2 modelrepo case set m nope --atol 1
    expect 2 modelrepo case set m torch --output nope --atol 1
    err_has "no output 'nope'"
    expect 2 modelrepo case rm m:2 torch
    expect 2 modelrepo case rm m torch --atol 1
    expect 2 modelrepo case export m torch -o models.db
    expect 2 modelrepo case show
    sql_is 'SELECT count(*) FROM cases' 1
}

test_recording_over_an_outside_reference_warns() {
    broken_since_golden
    expect 0 modelrepo record m --case torch --atol 1e-3
    err_has "replaces the outside reference of case 'torch' (file:golden.npz)"
    expect 0 modelrepo record m --case torch
    err_lacks 'replaces'
}

test_a_pass_under_an_override_shows_everywhere() {
    broken_since_golden
    expect 0 modelrepo verify --atol 1000 --junit junit.xml
    out_has 'overridden by --atol 1000'
    has junit.xml 'overridden by --atol 1000'
    expect 0 modelrepo verify --atol 1000 --json
    json_is '.cases[0].override' '--atol 1000'
    expect 0 modelrepo report -o page.html
    has page.html 'overridden by <code>--atol 1000'
    expect 1 modelrepo verify
    sql_is 'SELECT DISTINCT passed, override FROM results' $'1|--atol 1000\n0|'
}

test_a_change_and_a_removal_reach_other_stores() {
    broken_since_golden
    expect 0 modelrepo record m --case other
    expect 0 modelrepo push remote
    expect 0 modelrepo pull remote --db theirs.db
    expect 0 modelrepo case set m torch --atol 0.6
    expect 0 modelrepo case set m torch --output z --atol 1.1
    expect 0 modelrepo case rm m other
    expect 0 modelrepo pull remote
    sql_is 'SELECT DISTINCT name FROM cases' torch
    expect 0 modelrepo push remote
    # Only the two first recordings and the plain change are where release 0.1.0 looks.
    equal "$(jq -s '[.[].records[] | select(.kind == "case")] | length' remote/entries/*)" 3
    local db
    for db in theirs.db fresh.db; do
        expect 0 modelrepo pull remote --db $db
        expect 0 modelrepo verify --db $db --json
        json_is '[.cases[].name]' '["torch"]'
        expect 0 modelrepo list --db $db --json
        json_is '.models[0].cases' 1
        expect 0 modelrepo fsck --db $db
    done
    expect 0 modelrepo record m --case other --db theirs.db
    expect 0 modelrepo push remote --db theirs.db
    expect 0 modelrepo pull remote
    expect 0 modelrepo verify --case other
}

test_a_shape_that_the_model_does_not_keep_rejects_no_right_answer() {
    local data=$ROOT/tests/data/cases
    expect 0 modelrepo import "$data/squeeze.onnx" --target none
    expect 0 modelrepo record squeeze --inputs "$data/squeeze5.in.npz" \
        --outputs "$data/squeeze5.expected.npz"
    expect 0 modelrepo verify
    expect 2 modelrepo record squeeze --seed 0 --outputs "$data/squeeze5.expected.npz"
    err_has 'the model needs'
}

run_tests
