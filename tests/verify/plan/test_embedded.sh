#!/usr/bin/env bash
# The plan inside a TFLite file is part of its analysis, so every command gives check's verdict.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

DATA=$ROOT/tests/data/tflite

# Where planned.tflite has the plan's length, the offsets of three 16-byte tensors, and the opcode
# index of each subgraph's last operator. Its plan is SOUND_PLAN in
# tests/import/tflite/litert.py.
declare -A FIELD_AT=([count]=428 [x]=432 [m]=448 [one]=460 [last_op]=1496 [second_last_op]=704)
NEG=5

# replan FILE FIELD VALUE...: a copy of planned.tflite with other values, each below 256.
replan() {
    local file=$1
    cp "$DATA/planned.tflite" "$file"
    while (($# > 1)); do
        printf '%b' "\\0$(printf %o "$3")\\0\\0\\0" |
            dd of="$file" bs=1 seek="${FIELD_AT[$2]}" conv=notrunc status=none
        shift 2
    done
}

# all_refuse FILE COUNT: under a target that shares nothing, the plan alone has that many faults.
all_refuse() {
    expect 1 modelrepo check "$1" --target none --sarif found.sarif --prove
    out_lacks 'no hazards'
    equal "$(jq '.runs[0].results | length' found.sarif)" "$2"
    expect 0 modelrepo import "$1" --target none --name m --json
    json_is '.imports[0].hazards' "$2"
    expect 1 modelrepo check m --json
    json_is '[.hazards[] | del(.explanation)]' \
        "$(sqlite3 -readonly -json models.db 'SELECT * FROM hazards ORDER BY position' | jq -c .)"
    expect 0 modelrepo list --json
    json_is '.models[0].hazards' "$2"
    expect 0 modelrepo show m --json
    json_is .hazards "$2"
    expect 0 modelrepo show m --dot
    out_has 'xlabel="lifetime-overlap'
    modelrepo report m -o page.html --json >"$OUT" || true
    json_is .hazards "$2"
    has page.html 'is given bytes'
    for job in run record optimize; do
        expect 1 modelrepo "$job" m
        cat "$OUT" "$ERR" >said
        has said OfflineMemoryAllocation
        lacks said 'no hazards'
    done
    expect 0 modelrepo run m --unverified
    sql_is 'SELECT count(*) FROM versions' 1
    expect 0 modelrepo fix m
    out_has 'moved (the arena grows by'
    expect 0 modelrepo export m -o fixed.tflite
    expect 0 modelrepo check fixed.tflite --target none
    out_has 'no hazards in its plan'
}

test_no_command_calls_a_bad_plan_clean() {
    all_refuse "$DATA/planned_badly.tflite" 2
    sql_is 'SELECT tensor, victim FROM hazards ORDER BY position' $'o1|t\no2|o1'
}

test_inputs_that_overlap_are_a_finding_without_a_node() {
    replan inputs.tflite x 64 one 72
    all_refuse inputs.tflite 1
    sql_is 'SELECT position IS NULL, tensor, victim FROM hazards' '1|one|x'
}

test_an_inputs_bytes_are_free_after_its_last_reader() {
    replan reused.tflite x 16
    expect 0 modelrepo check reused.tflite --target none
    out_has 'no hazards in its plan'
}

test_a_plans_faults_survive_a_pull_and_are_audited() {
    expect 0 modelrepo --db first.db import "$DATA/planned_badly.tflite" --target none
    expect 0 modelrepo --db first.db push remote
    expect 0 modelrepo pull remote
    sql_is 'SELECT count(*) FROM hazards' 2
    expect 0 modelrepo fsck
    sqlite3 models.db 'DELETE FROM plan_fault'
    expect 1 modelrepo fsck
    expect 0 modelrepo fsck --repair
    sql_is 'SELECT count(*) FROM hazards' 2
}

test_fix_succeeds_only_if_its_export_is_right() {
    expect 0 modelrepo import "$DATA/planned_badly.tflite" --target none
    expect 0 modelrepo fix planned_badly --dry-run
    out_has '1 tensor moved'
    out_has 'move o1 from offset 24'
    # The runtime places the result of the node that gets a copy, which happens to cure this plan.
    # The file's own needless copies become NEGs, since removing one would void the plan.
    replan cured.tflite m 16 last_op "$NEG" second_last_op "$NEG"
    expect 1 modelrepo check cured.tflite --target none
    expect 0 modelrepo import cured.tflite --fix
    expect 0 modelrepo check cured
    expect 0 modelrepo export cured -o fixed.tflite
    expect 0 modelrepo check fixed.tflite
    out_has 'no hazards in its plan'
    # Without the copy, the bad offset would hold again.
    expect 1 modelrepo optimize cured --target none
    err_has 'without the copies'
}

# Release 0.1.0 imported, repaired and recorded such a file, and its check exited 2.
test_a_plan_that_cannot_be_read_is_not_checked() {
    for count in 5 200; do
        rm -f models.db
        replan odd.tflite count "$count"
        expect 0 modelrepo import odd.tflite --fix --record
        expect 0 modelrepo verify
        expect 0 modelrepo fsck
        expect 2 modelrepo check odd.tflite
        expect 2 modelrepo check odd:1
        out_has 'repair:'
        expect 2 modelrepo check odd
        err_has OfflineMemoryAllocation
        out_has 'the memory plan, which cannot be read: its OfflineMemoryAllocation'
        out_lacks 'no hazards in its plan'
        sql_is 'SELECT version, kind FROM unchecked ORDER BY 1' $'1|unreadable-plan\n2|unreadable-plan'
        expect 2 modelrepo export odd -o fixed.tflite
        err_has OfflineMemoryAllocation
    done
}

test_a_shape_query_keeps_nothing_live_in_any_format() {
    for name in x t u v; do
        echo "operand { name: '$name' type: FLOAT32 shape { dim: 256 } }"
    done >shape.recipe
    echo 'operand { name: "s" type: INT32 shape { dim: 1 } } input: "x" output: ["v", "s"]
          operation { type: "Tanh" input: "x" output: "t" }
          operation { type: "Abs" input: "t" output: "u" }
          operation { type: "Neg" input: "u" output: "v" }
          operation { type: "Shape" shape_options { out_type: INT32 } input: "t" output: "s" }' \
        >>shape.recipe
    expect 0 modelrepo plan shape.recipe -o made.csv
    printf '%s\n' tensor,offset,size t,0,1024 u,1024,1024 v,0,1024 s,2048,4 >reuses.csv
    expect 0 modelrepo check shape.recipe --target none --plan reuses.csv
}

test_tflite_micro_agrees_on_random_plans() {
    needs_peers
    expect 0 "$PYTHON" "$ROOT/tests/import/tflite/micro.py" "$BUILD/modelrepo" 12
}

run_tests
