#!/bin/bash
# check and target, and the hazard views in the stock sqlite3 shell.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

CASES=$ROOT/tests/data/hazards

edge_target() {
    echo '{"name": "edge", "rules": [{"ops": ["'"$1"'"], "effect": "overwrite"}]}' >edge.json
}

test_every_case_has_its_verdict_in_the_stock_shell() {
    local file name
    for file in "$CASES"/*.onnx; do
        modelrepo import "$file" --target "${file%.onnx}.json" >/dev/null
    done
    sql_is 'SELECT count(*) FROM versions' 44
    sqlite3 -readonly -separator $'\t' models.db "
        SELECT model, (SELECT group_concat(found) FROM (
            SELECT kind || ':' || node AS found FROM hazards
            WHERE model = v.model AND certain ORDER BY 1))
        FROM versions AS v" | sort >got
    tail -n +2 "$CASES/expected.tsv" | cut -f 1,3 | sort | diff - got

    expect 1 modelrepo check --json
    for name in stale-read race self-overlap; do out_has "$name"; done
    sqlite3 -readonly -json models.db 'SELECT * FROM hazards ORDER BY model, position, kind' >rows
    json_is .hazards "$(jq -c . rows)"
}

test_an_explanation_follows_the_views() {
    expect 1 modelrepo check "$CASES/sibling_views.onnx" --target "$CASES/sibling_views.json"
    sed -n 's/  */ /g; 2,7p' "$OUT" | diff - <(
        cat <<'END'
 t (step 0) writes t
 i (step 1) makes i a view of t
 v (step 2) makes v a view of i
 f (step 3) makes f a view of t
 y (step 4) overwrites v Neg, rule 1 of target sibling-views
 z (step 5) still needs f
END
    )
    [[ ! -e models.db ]]
}

test_a_long_chain_of_views_is_cut_short() {
    local i text='input x: float32[4]; v0 = Exp(x); b = Shape(x);'
    for i in {1..40}; do text+="v$i = Identity(v$((i - 1)));"; done
    mkmodel m.onnx "$text y = Neg(v40); return y, v0"
    expect 1 modelrepo check m.onnx
    out_has 'which more views link to v0'
    out_lacks 'v20'
}

test_a_kernel_that_no_copy_helps_gets_advice_instead_of_a_repair() {
    edge_target Softmax
    mkmodel m.onnx 'input x: float32[4]; t = Exp(x); y = Softmax(t); return y'
    expect 1 modelrepo check m.onnx --target edge.json
    out_has '"vouch": true'
    out_lacks 'repair:'
}

test_binding_a_dimension_makes_a_finding_certain() {
    mkmodel m.onnx 'input x: float32[N,4]; t = MatMul(x, [1.0,2.0,3.0,4.0]); a = Neg(t); return a, t'
    modelrepo import m.onnx
    expect 1 modelrepo check m
    out_has '(uncertain)'
    expect 1 modelrepo check m --dim N=3 --json
    json_is '[.hazards[].certain]' '[1]'
    expect 0 modelrepo check m --dim N=0
    sql_is 'SELECT certain FROM hazards_by_target' 0
}

test_other_targets_are_remembered_apart() {
    modelrepo import "$EXAMPLE" --target none
    expect 0 modelrepo check
    expect 0 modelrepo check --target sadl
    expect 1 modelrepo check --target sadl-v9
    out_has 'modelrepo fix two_branch:1 --target sadl-v9'
    sql_is 'SELECT count(*) FROM hazards' 0
    sql_is 'SELECT target, kind, op FROM hazards_by_target' 'sadl-v9|stale-read|PRelu'
    sql_is 'SELECT count(*) FROM versions' 1
}

test_nothing_to_check_is_no_pass() {
    expect 2 modelrepo check
    expect 2 modelrepo check "$EXAMPLE" missing.onnx
    out_has stale-read
    err_has missing.onnx
}

test_a_proof_is_added_where_the_engine_can_run() {
    expect 1 modelrepo check "$EXAMPLE" --prove --json
    json_is '[.hazards[] | .proven, .elements_changed > 0]' '[true,true]'
    mkmodel m.onnx 'input x: float32[4]; a = Neg(x); y = com.example.Op(a); return y'
    expect 1 modelrepo check m.onnx --prove --json
    json_is '[.hazards[].proven]' '[false]'
    err_has 'nothing could be proven'
}

test_sarif_holds_each_finding_with_its_steps() {
    cp "$EXAMPLE" 'my model.onnx'
    expect 1 modelrepo check 'my model.onnx' --sarif log.sarif
    expect 0 cat log.sarif
    json_is '.version' 2.1.0
    json_is '.runs[0] | [.tool.driver.rules[.results[0].ruleIndex].id, .results[].level]' \
        '["stale-read","error"]'
    json_is '.runs[0].results[0].locations[0].physicalLocation.artifactLocation.uri' my%20model.onnx
    json_is '.runs[0].results[0].codeFlows[0].threadFlows[0].locations | length' 3
    expect 0 modelrepo check "$EXAMPLE" --target none --sarif log.sarif
    equal "$(jq -c '.runs[0].results' log.sarif)" '[]'
    modelrepo import "$EXAMPLE"
    expect 2 modelrepo check --sarif models.db
    expect 0 modelrepo fsck
}

# The properties are those that GitHub's page on SARIF support marks as required.
test_sarif_has_what_github_requires_and_alerts_keep_their_identity() {
    local hashes='[.runs[0].results[].partialFingerprints.primaryLocationLineHash]'
    cp "$EXAMPLE" a.onnx
    echo 'SELECT 1 AS n UNION ALL SELECT 1' >twice.sql
    expect 1 modelrepo check ./a.onnx --rule twice.sql --sarif log.sarif
    expect 0 cat log.sarif
    json_is '[.runs[0].tool.driver.rules[] | .id, .shortDescription.text, .fullDescription.text,
        .help.text | length > 0] | [length, all]' '[8,true]'
    json_is '[.. | .physicalLocation? // empty | [.artifactLocation.uri,
        (.region | .startLine, .startColumn, .endLine, .endColumn)]] | unique' '[["a.onnx",1,1,1,1]]'
    json_is "$hashes | unique | length" 3
    modelrepo import a.onnx
    modelrepo import a.onnx --target tflite
    expect 1 modelrepo check a:1 --target inplace --sarif 1.sarif
    expect 1 modelrepo check a:2 --target inplace --sarif 2.sarif
    equal "$(jq -c "$hashes" 1.sarif)" "$(jq -c "$hashes" 2.sarif)"
}

test_a_teams_rule_sees_only_the_model_being_checked() {
    mkmodel clean.onnx 'input x: float32[4]; y = Exp(x); return y'
    modelrepo import clean.onnx "$EXAMPLE" --target none
    printf '\xef\xbb\xbf-- No PRelu.\nSELECT position, op FROM nodes WHERE op = %s; -- end\n' \
        "'PRelu'" >no-prelu.sql
    expect 0 modelrepo check clean --rule no-prelu.sql
    expect 1 modelrepo check --rule no-prelu.sql --json --sarif log.sarif
    json_is '[.findings[] | .model, .rule, .row.op]' '["two_branch","no-prelu.sql","PRelu"]'
    has log.sarif 'op = PRelu'
    echo 'WITH h AS (SELECT * FROM hazards) SELECT kind FROM h' >hazards.sql
    expect 1 modelrepo check "$EXAMPLE" --rule hazards.sql
    out_has 'kind = stale-read'
}

test_a_teams_rule_cannot_write() {
    modelrepo import "$EXAMPLE" --target none
    echo 'DELETE FROM version' >bad.sql
    expect 2 modelrepo check --rule bad.sql
    err_has 'bad.sql: queries are read-only'
    echo 'SELECT nmae FROM nodes' >bad.sql
    expect 2 modelrepo check --rule bad.sql
    err_has nmae
    sql_is 'SELECT count(*) FROM versions' 1
}

test_built_in_targets_say_what_they_rest_on() {
    expect 0 modelrepo target list --json
    json_is '[.targets[] | select(.evidence) | .name + ":" + .evidence] | sort | join(" ")' \
        'acl-nhwc:run acl:run executorch:run mnn:run onnxruntime:run opencv:run openvino:run pt2:run sadl-v9:run sadl:run tflite:run torch:read'
    expect 0 modelrepo target show tflite
    out_has 'TensorFlow 2.19.1'
    modelrepo target show sadl-v9 --json >mine.json
    expect 1 modelrepo check "$EXAMPLE" --target mine.json
    expect 2 modelrepo target show tflit
    err_has "did you mean 'tflite'?"
    expect 2 modelrepo target lsit
    expect 2 modelrepo target show
}

test_a_version_keeps_the_target_that_it_was_imported_with() {
    modelrepo import "$EXAMPLE"
    edge_target PRelu
    printf '\xef\xbb\xbf' | cat - edge.json | sed 's/$/\r/' >marked.json
    expect 0 modelrepo target add marked.json
    modelrepo import "$EXAMPLE" --name m --target edge
    edge_target Tanh
    expect 0 modelrepo target add edge.json
    out_has replaced
    rm edge.json marked.json
    expect 0 modelrepo gc
    expect 1 modelrepo check m
    expect 0 modelrepo check m --target edge
    expect 0 modelrepo target list
    out_has edge
}

test_a_built_in_target_cannot_be_replaced() {
    modelrepo import "$EXAMPLE"
    echo '{"name": "inplace"}' >mine.json
    expect 2 modelrepo target add mine.json
    err_has 'built-in'
}

test_a_proof_whose_run_passes_a_limit_has_no_counts() {
    mkmodel m.onnx 'input x: float32[2,2]; s = Shape(x); b = Mul(s, [100000000]);
        y = Expand([1.0], s); return y, b'
    echo '{"name": "t", "rules": [{"ops": ["Mul"], "effect": "overwrite"}]}' >t.json
    expect 1 modelrepo check m.onnx --target t.json --prove --json
    json_is '.hazards[0] | [.proven, has("outputs_changed")]' '[true,false]'
    expect 1 modelrepo check m.onnx --target t.json --prove
    out_has 'the damage was not counted'
}

test_a_rule_is_not_cut_short_at_a_nul() {
    printf 'SELECT * FROM nodes WHERE 0\0 OR 1' >r.sql
    expect 2 modelrepo check "$EXAMPLE" --target none --rule r.sql
    err_has 'r.sql has a NUL byte'
}

run_tests
