#!/usr/bin/env bash
# fix, optimize, extract and plan, as a user meets them.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

START='input x: float32[4,4]; const w: float32[4,4]; t = MatMul(x, w);'
FORK="$START a = Neg(t); b = Tanh(t); y = Add(a, b); return y"
BLOCK="$START a = Softmax(t); b = MatMul(a, w); c = Add(b, t); y = MatMul(c, w); return y"

# store TEXT [OPTION...]: imports a graph as the model m.
store() {
    mkmodel m.onnx "$1"
    expect 0 modelrepo import m.onnx "${@:2}"
}

test_fix_makes_a_proved_version_once() {
    store "$FORK"
    expect 0 modelrepo fix m --dry-run
    out_has 'copy t for a'
    sql_is 'SELECT count(*) FROM versions' 1
    expect 0 modelrepo fix m --json
    json_is '[.version, .copies, .proved]' '[2,1,true]'
    sql_is "SELECT position, op FROM nodes WHERE latest AND op = 'Copy'" '1|Copy'
    sql_is 'SELECT count(*) FROM hazards WHERE latest' 0
    sql_is "SELECT count(DISTINCT origin) FROM tensors WHERE name = 't'" 1
    expect 0 modelrepo fix m --json
    json_is '[.version, .copies, .new_version]' '[2,0,false]'
}

test_exported_repair_is_clean_and_its_slice_is_needed() {
    store "$FORK" --fix
    expect 0 modelrepo export m -o fixed.onnx
    expect 0 modelrepo import fixed.onnx
    expect 0 modelrepo check fixed
    expect 0 modelrepo optimize fixed --json
    json_is '[.version, .removed]' '[1,0]'
    expect 0 modelrepo optimize fixed --target none --json
    json_is '[.version, .removed, .proved]' '[2,1,true]'
    sql_is "SELECT count(*) FROM tensors WHERE model = 'fixed' AND latest" 6
}

test_each_case_needs_at_most_its_copies() {
    local name copies
    while read -r name copies _; do
        expect 0 modelrepo import "$ROOT/tests/data/hazards/$name.onnx" --target "$ROOT/tests/data/hazards/$name.json"
        expect 0 modelrepo fix "$name" --json
        json_is "[\"$name\", .copies <= $copies, .proved == ($copies > 0)]" "[\"$name\",true,true]"
        expect 0 modelrepo export "$name" -o fixed.onnx
        expect 0 modelrepo check fixed.onnx --target "$ROOT/tests/data/hazards/$name.json"
    done < <(tail -n +2 "$ROOT/tests/data/hazards/expected.tsv")
    sql_is 'SELECT count(*) FROM versions WHERE latest' 44
    sql_is 'SELECT count(*) FROM hazards WHERE latest' 0
}

test_fix_changes_only_the_target_where_that_matters() {
    store "$FORK"
    expect 0 modelrepo fix m --target none --json
    json_is '[.version, .copies]' '[2,0]'
    sql_is 'SELECT target FROM versions WHERE latest' none
    expect 0 modelrepo fix m --target tflite --json
    json_is '[.version, .new_version]' '[2,false]'
}

test_hazard_beyond_repair_makes_no_version() {
    echo '{"name": "bad", "rules": [{"ops": ["MatMul"], "effect": "overwrite"}]}' >bad.json
    store "$FORK"
    expect 1 modelrepo fix m --target bad.json
    out_has 'operand-overlap: t (MatMul) on x'
    sql_is 'SELECT count(*) FROM versions' 1
}

test_model_that_the_engine_lacks_is_repaired_without_proof() {
    store "$START a = Neg(t); y = com.example.Mix(a, t); declare y: float32[4,4]; return y"
    expect 0 modelrepo fix m
    out_has 'outputs not compared'
    out_has 'Mix'
    expect 0 modelrepo export m -o fixed.onnx
    expect 0 modelrepo check fixed.onnx
}

test_optimize_wants_a_clean_version() {
    store "$FORK"
    expect 1 modelrepo optimize m
    err_has 'modelrepo fix'
}

test_extract_shares_origins_and_weights_and_exports() {
    store "$BLOCK"
    local contents
    contents=$(sqlite3 models.db 'SELECT count(*) FROM content')
    expect 0 modelrepo extract m --name part --from t --to c --json
    json_is '[.nodes, .inputs, .outputs]' '[3,["t"],["c"]]'
    sql_is 'SELECT count(*) FROM content' "$contents"
    sql_is "SELECT count(*) FROM tensors AS p JOIN tensors AS m USING (name, origin)
            WHERE p.model = 'part' AND m.model = 'm'" 5
    expect 0 modelrepo export part -o part.onnx
    expect 0 modelrepo show part.onnx --json
    json_is '[.inputs[].name, .outputs[].name, .nodes]' '["t","c",3]'
}

test_tensors_at_the_cut_are_protected() {
    store "$START a = Neg(t); b = Tanh(a); y = Abs(b); return y"
    expect 0 modelrepo extract m --name part --from t --to a,b
    sql_is "SELECT kind, node FROM hazards WHERE model = 'part' ORDER BY position" \
        $'input-overwritten|a\noutput-overwritten|b'
}

test_extract_by_nodes_finds_the_cut() {
    store "$BLOCK"
    expect 0 modelrepo extract m --name part --nodes b,c --json
    json_is '[.inputs, .outputs]' '[["t","a"],["c"]]'
}

test_bad_cuts_are_named_and_store_nothing() {
    store "$BLOCK"
    expect 2 modelrepo extract m --name part --from a --to y
    err_has "misses 't'"
    expect 2 modelrepo extract m --name part --from c --to a
    expect 2 modelrepo extract m --name part --to y,nothing
    err_has "no tensor 'nothing'"
    expect 2 modelrepo extract m --name part --nodes nobody
    err_has "'nobody'"
    sql_is 'SELECT count(*) FROM versions' 1
}

test_plan_passes_its_check_until_it_is_broken() {
    mkmodel m.onnx "$FORK"
    expect 0 modelrepo plan m.onnx -o plan.csv --json
    json_is '[.arena_bytes, .lower_bound_bytes]' '[128,128]'
    expect 0 modelrepo check m.onnx --plan plan.csv
    sed -E 's/,[0-9]+,/,0,/' plan.csv >broken.csv
    expect 1 modelrepo check m.onnx --plan broken.csv --json
    json_is '.hazards[0] | [.kind, .node, .victim, .reader]' '["lifetime-overlap","a","t","b"]'
}

test_plan_that_shares_where_the_target_cannot_says_so() {
    mkmodel m.onnx 'input x: float32[4]; t = Softmax(x); y = Softmax(t); return y'
    printf '%s\n' tensor,offset,size t,0,16 y,0,16 >plan.csv
    expect 1 modelrepo check m.onnx --plan plan.csv
    out_has 'y cannot work in place there under target inplace'
}

test_plan_needs_sizes() {
    mkmodel m.onnx 'input x: float32[batch,4]; y = Neg(x); return y'
    expect 2 modelrepo plan m.onnx -o plan.csv
    err_has '--dim batch='
    expect 0 modelrepo plan m.onnx -o plan.csv --dim batch=3
    equal "$(tail -n 1 plan.csv)" y,0,48
}

run_tests
