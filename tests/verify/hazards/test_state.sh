#!/usr/bin/env bash
# Bound state and distinct outputs from end to end: in plans, in repairs and in ONNX Runtime.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

ort() { "$PYTHON" "$ROOT/tests/verify/hazards/bound_in_ort.py" "$@"; }

# wrong_until_fixed NAME VICTIM, under target.json
wrong_until_fixed() {
    ort make "$1"
    expect 0 ort error "$1" "$1.onnx"
    json_is '. > 0.1' true
    expect 1 modelrepo check "$1.onnx" --target target.json --json
    json_is '[.hazards[] | .kind, .victim, .reader_position > .position]' "[\"stale-read\",\"$2\",true]"
    expect 0 modelrepo import "$1.onnx" --target target.json --fix
    expect 0 modelrepo export "$1" -o fixed.onnx
    expect 0 ort error "$1" fixed.onnx
    json_is . 0
}

test_onnx_runtime_is_right_with_bound_state_once_it_is_fixed() {
    needs_peers
    echo '{"order": "any", "bound": {"present_*": "past_*"}}' >target.json
    wrong_until_fixed recurrent past_h
}

test_onnx_runtime_is_right_with_two_shared_caches_once_they_are_fixed() {
    needs_peers
    jq -n '{order: "any", bound: {"present_*": "past_*"}, rules: [3, 4] | map({
        ops: ["com.microsoft.GroupQueryAttention"], effect: "overwrite",
        input: ., result: (. - 2), vouch: true})}' >target.json
    wrong_until_fixed attention past_v
}

make_recurrent() {
    mkmodel m.onnx 'input x: float32[4]; input h_in: float32[4]; c = Add(x, h_in); h_out = Tanh(c);
                    y = Sub(h_out, h_in); return y, h_out'
    echo '{"bound": {"h_out": "h_in"}}' >bound.json
}

test_a_pair_that_the_model_lacks_is_not_called_clean() {
    make_recurrent
    echo '{"bound": {"*_out": "*_past", "cache": "x"}}' >lacking.json
    expect 0 modelrepo check m.onnx --target lacking.json
    out_has 'partly checked'
    out_has "no input 'h_past' for its output 'h_out'"
    out_has "no output 'cache'"
    expect 0 modelrepo import m.onnx --target lacking.json
    expect 0 modelrepo check m --json
    json_is '[.unchecked[].kind]' '["bound","bound"]'
    sql_is 'SELECT kind FROM unchecked' $'bound\nbound'
    echo '{"bound": {"*_out": "h_in"}}' >uneven.json
    expect 2 modelrepo check m.onnx --target uneven.json
    err_has 'one *'
    echo '{"bound": {"h_out": "h_in", "y": "h_in"}}' >twice.json
    expect 2 modelrepo check m.onnx --target twice.json
    err_has 'cannot both be state'
}

test_a_plan_must_respect_a_binding() {
    make_recurrent
    printf 'tensor,offset,size\nh_in,0,16\nc,16,16\nh_out,32,16\ny,48,16\n' >apart.csv
    expect 1 modelrepo check m.onnx --target bound.json --plan apart.csv --json
    json_is '[.hazards[].kind] | sort' '["placement-conflict","stale-read"]'
    printf 'tensor,offset,size\nc,16,16\ny,48,16\n' >outside.csv
    expect 1 modelrepo check m.onnx --target bound.json --plan outside.csv --json
    json_is '[.hazards[].kind]' '["stale-read"]'
    expect 2 modelrepo plan m.onnx --target bound.json -o plan.csv
    err_has 'no plan helps'
    expect 0 modelrepo import m.onnx --target bound.json --fix
    expect 0 modelrepo plan m -o plan.csv
    lacks plan.csv h_out
    expect 0 modelrepo check m --plan plan.csv
}

test_a_plan_keeps_distinct_outputs_out_of_the_bytes_of_inputs() {
    mkmodel m.onnx 'input h: float32[4]; a = Sin(h); y = Cos(a); return y'
    printf 'tensor,offset,size\nh,0,16\na,16,16\ny,0,16\n' >reuse.csv
    echo '{"owns_inputs": true}' >owns.json
    echo '{"owns_inputs": true, "distinct_outputs": true}' >distinct.json
    expect 0 modelrepo check m.onnx --target owns.json --plan reuse.csv
    expect 1 modelrepo check m.onnx --target distinct.json --plan reuse.csv
    out_has output-aliased
    expect 0 modelrepo plan m.onnx --target distinct.json -o plan.csv
}

test_an_output_that_is_an_input_is_reported_and_beyond_repair() {
    mkmodel m.onnx 'input x: float32[4]; y = Sin(x); return y, x'
    echo '{"distinct_outputs": true}' >distinct.json
    expect 1 modelrepo check m.onnx --target distinct.json --prove --json --sarif m.sarif
    json_is '.hazards[] | [.kind, .position, .tensor, .proven]' '["output-aliased",null,"x",true]'
    expect 1 modelrepo import m.onnx --target distinct.json --fix
    out_has 'return an Identity of it under a new name'
    sql_is 'SELECT kind, tensor FROM hazards' 'output-aliased|x'
}

test_an_output_that_is_a_weight_gives_its_name_to_a_copy() {
    mkmodel m.onnx 'input x: float32[4]; const w: float32[4]; y = Add(x, w); return y, w'
    echo '{"distinct_outputs": true}' >distinct.json
    expect 0 modelrepo import m.onnx --target distinct.json --fix
    out_has 'outputs identical'
    expect 0 modelrepo export m -o fixed.onnx
    expect 0 modelrepo import fixed.onnx --target distinct.json
    sql_is "SELECT name FROM tensors WHERE model = 'fixed' AND role = 'output' ORDER BY 1" $'w\ny'
    sql_is "SELECT count(*) FROM hazards WHERE model = 'fixed'" 0
}

# body_is_partly_checked GRAPH REASON
body_is_partly_checked() {
    mkmodel m.onnx "input x: float32[4]; input c: bool[]; const w: float32[4]; t = Sin(x); $1"
    expect 0 modelrepo check m.onnx --target bodies.json
    out_has 'partly checked'
    out_has "$2"
    expect 0 modelrepo check m.onnx --target none
    out_lacks 'partly checked'
}

test_sharing_in_a_body_that_is_not_followed_is_not_called_clean() {
    echo '{"folds_constants": true, "rules": [{"ops": ["Neg"], "effect": "overwrite"},
           {"ops": ["If", "Loop", "Identity"], "effect": "view"}]}' >bodies.json
    body_is_partly_checked 'a, b = If(c, then_branch={ p = Cos(t); q = Identity(p); return p, q },
        else_branch={ r = Cos(x); s = Sin(x); return r, s }); return a, b' 'two results'
    body_is_partly_checked 'a = Loop(2, _, t, body={ input i: int64[]; input go: bool[];
        input p: float32[4]; q = Neg(p); return go, q }); return a, t' 'overwrites a carried value'
    body_is_partly_checked 'const k: bool[]; a = If(k, then_branch={ p = Cos(w); return p },
        else_branch={ q = Sin(w); return q }); return a, t' 'weights alone'
}

test_a_swap_in_a_loop_is_repaired_in_the_exported_file() {
    mkmodel m.onnx 'input x: float32[4]; s = Sin(x); t = Cos(x);
        a, b = Loop(3, _, s, t, body={ input i: int64[]; input go: bool[]; input p: float32[4];
                                       input q: float32[4]; return go, q, p }); return a, b'
    echo '{"rules": [{"ops": ["Loop"], "effect": "overwrite", "input": "any", "when": "slot >= 2",
                      "vouch": true}]}' >loops.json
    expect 1 modelrepo check m.onnx --target loops.json --prove
    out_has 'writes the next value of p back over it'
    out_has '1 of 2 outputs changed'
    expect 0 modelrepo import m.onnx --target loops.json --fix
    out_has 'outputs identical'
    expect 0 modelrepo export m -o fixed.onnx
    expect 0 modelrepo check fixed.onnx --target loops.json
    expect 0 modelrepo optimize m
    sql_is 'SELECT max(version) FROM versions' 2
}

run_tests
