#!/usr/bin/env bash
# Keeping a store: list, log, tag, rm, gc, fsck and diff, and stores that are shared, read-only,
# damaged or old.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# dense FILE BIAS [WIDTH]: a model without hazards, whose weight w has 4 * WIDTH bytes.
dense() {
    mkmodel "$1" "input x: float32[${3:-512}]; const w: float32[${3:-512}];
        const b: float32[1] = [$2]; t = Mul(w, x); u = Add(t, b); y = Neg(u); return y"
}

two_versions() {
    dense m.onnx 1 && expect 0 modelrepo import m.onnx
    dense m.onnx 1.5 && expect 0 modelrepo import m.onnx
}

test_commands_say_that_the_store_is_missing_and_make_none() {
    for command in list 'log m' 'sql SELECT(1)' 'tag m@a m' 'rm m' gc fsck; do
        read -ra words <<<"$command"
        expect 2 modelrepo "${words[@]}"
        err_has models.db
    done
    equal "$(ls)" ''
}

test_a_store_may_have_any_file_name() {
    for name in ':memory:' 'file:x?mode=memory' "it's 模型.db"; do
        expect 0 modelrepo --db "$name" import "$EXAMPLE"
        [[ -s $name ]]
    done
}

test_list_shows_the_latest_version_of_each_model() {
    two_versions
    expect 0 modelrepo import "$EXAMPLE" --name 'a "net"'
    expect 0 modelrepo list --json
    json_is '[.models[] | [.model, .latest, .hazards]]' '[["a \"net\"",1,1],["m",2,0]]'
    json_is '.models[1] | [.versions, .nodes, .weight_bytes]' '[2,3,2052]'
    expect 0 modelrepo list
    out_has '2.1 kB'
}

test_tag_moves_are_logged_and_protect_their_version() {
    two_versions
    expect 0 modelrepo tag m@stable m:1
    expect 2 modelrepo rm m:1
    err_has "tag 'stable'"
    expect 0 modelrepo tag m@stable m
    expect 0 modelrepo rm m:1
    expect 0 modelrepo log m --json
    json_is '[.versions[] | [.version, .tags]]' '[[2,"stable"]]'
    expect 0 modelrepo tag --delete m@stable
    expect 2 modelrepo show m@stable
    expect 0 modelrepo log m --json
    json_is '[.tag_moves[] | [.from, .to]]' '[[2,null],[1,2],[null,1]]'
}

test_rm_harms_neither_children_nor_cases() {
    expect 0 modelrepo import "$EXAMPLE" --fix --record
    expect 0 modelrepo export two_branch:2 -o before.onnx
    expect 0 modelrepo rm two_branch:1
    expect 0 modelrepo gc
    expect 0 modelrepo export two_branch:2 -o after.onnx
    cmp before.onnx after.onnx
    expect 0 modelrepo import "$EXAMPLE" --fix
    expect 0 modelrepo rm two_branch:2
    expect 0 modelrepo gc
    expect 0 modelrepo verify two_branch:4
    expect 0 modelrepo fsck
}

test_rm_refuses_a_digest_that_two_versions_have() {
    expect 0 modelrepo import "$EXAMPLE" --name a
    expect 0 modelrepo import "$EXAMPLE" --name b
    expect 2 modelrepo rm "$(sqlite3 models.db 'SELECT DISTINCT digest FROM versions')"
    err_has '2 versions'
}

test_gc_gives_back_a_removed_model_and_its_cases() {
    expect 0 modelrepo import "$EXAMPLE"
    local small
    small=$(stat -c %s models.db)
    dense big.onnx 1 500000
    expect 0 modelrepo import big.onnx --record
    expect 0 modelrepo rm big
    expect 0 modelrepo gc --json
    json_is '.freed_bytes > 5900000' true
    (($(stat -c %s models.db) <= small + 65536))
    expect 0 modelrepo export two_branch -o again.onnx
    cmp "$EXAMPLE" again.onnx
}

test_one_changed_byte_is_never_passed_on() {
    # The weight's bytes spell a word, by which they are found in the store.
    mkmodel m.onnx "input x: uint8[2000]; const w: uint8[2000] = [$(printf '81,90,%.0s' {1..999})81,90];
        y = Add(x, w); return y"
    expect 0 modelrepo import m.onnx "$EXAMPLE"
    expect 0 modelrepo fsck
    printf X | dd of=models.db bs=1 conv=notrunc status=none \
        seek="$(LC_ALL=C grep -aboE '(QZ){1000}' models.db | cut -d: -f1)"
    expect 2 modelrepo export m -o out.onnx
    err_has damaged
    [[ ! -e out.onnx ]]
    expect 2 modelrepo run m
    err_has damaged
    expect 1 modelrepo fsck --json
    json_is '[.damage[].version]' '["m:1"]'
    expect 0 modelrepo import m.onnx
    expect 0 modelrepo fsck
}

test_fsck_names_a_damaged_case_and_a_broken_file() {
    dense m.onnx 1
    expect 0 modelrepo import m.onnx --record
    sqlite3 models.db "UPDATE chunk SET bytes = zeroblob(length(bytes))
        WHERE content_id IN (SELECT content_id FROM recorded_array WHERE part = 'output')"
    expect 1 modelrepo fsck
    out_has "m:1  output 'y' of case 'default' is damaged"
    truncate -s 100000 models.db
    expect 1 modelrepo fsck
}

test_a_change_from_zeros_is_given_no_percentage() {
    dense a.onnx 0 && dense b.onnx 2
    expect 1 modelrepo diff a.onnx b.onnx --json
    json_is '.weights[0].detail' '1 of 1 elements differ, by at most 2'
}

test_fsck_notices_and_repairs_an_analysis_that_hides_a_hazard() {
    expect 0 modelrepo import "$EXAMPLE" --fix
    expect 0 modelrepo check two_branch:1 --target none
    expect 0 modelrepo fsck
    cp models.db sound.db
    local edit
    for edit in 'DELETE FROM writer WHERE analysis_id = 1' \
        'UPDATE tensor_use SET position = 0 WHERE analysis_id = 1'; do
        cp sound.db models.db
        sqlite3 models.db "$edit"
        sql_is 'SELECT count(*) FROM hazards' 0
        expect 1 modelrepo fsck
        out_has 'two_branch:1  its analysis under target inplace is'
        out_lacks two_branch:2
        expect 0 modelrepo fsck --repair --json
        json_is .repaired 1
        sql_is 'SELECT count(*) FROM hazards' 1
    done
    expect 0 modelrepo fsck
}

test_altered_views_cannot_fake_a_verdict() {
    expect 0 modelrepo import "$EXAMPLE"
    local view
    for view in $(sqlite3 models.db "SELECT name FROM sqlite_schema WHERE type = 'view'"); do
        sqlite3 models.db "SELECT 'DROP VIEW $view; CREATE VIEW $view AS SELECT '
            || group_concat('0 AS ' || name) || ' WHERE 0;' FROM pragma_table_info('$view')"
    done >fake.sql
    sqlite3 models.db <fake.sql
    sql_is 'SELECT count(*) FROM hazards' 0
    expect 1 modelrepo check
    expect 1 modelrepo run two_branch
    sql_is 'SELECT count(*) FROM hazards' 1
}

# Root obeys permissions only once it has dropped its capabilities.
unprivileged() {
    if ((EUID == 0)); then setpriv --bounding-set=-all --inh-caps=-all "$@"; else "$@"; fi
}

test_a_read_only_store_can_be_queried_checked_and_verified() {
    unprivileged true || skip
    mkdir shelf
    export MODELREPO_DB=shelf/models.db
    expect 0 modelrepo import "$EXAMPLE" --fix --record
    cp shelf/models.db before.db
    for locked in shelf/models.db shelf; do
        chmod a-w "$locked"
        expect 0 unprivileged modelrepo sql 'SELECT * FROM hazards'
        expect 1 unprivileged modelrepo check two_branch:1
        expect 0 unprivileged modelrepo check two_branch:1 --target none
        expect 0 unprivileged modelrepo verify
        expect 0 unprivileged modelrepo fsck
        expect 2 unprivileged modelrepo rm two_branch
        err_has read-only
        chmod u+w "$locked"
    done
    cmp before.db shelf/models.db
}

test_eight_processes_create_import_and_verify_at_once() {
    local pids=() pid i
    for i in {1..8}; do dense "m$i.onnx" "$i" 20000; done
    for i in {1..8}; do
        (modelrepo import "m$i.onnx" --record && modelrepo verify "m$i" &&
            modelrepo import "m$i.onnx" --name shared && modelrepo gc) &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    sql_is "SELECT count(*), max(version), sum(latest) FROM versions WHERE model = 'shared'" '8|8|1'
    sql_is 'SELECT sum(passed) FROM results' 8
    expect 0 modelrepo fsck
}

test_a_kill_in_the_middle_of_an_import_loses_nothing() {
    expect 0 modelrepo import "$EXAMPLE"
    cp models.db before.db
    dense big.onnx 1 8000000
    modelrepo import big.onnx &
    local pid=$!
    while kill -0 "$pid" && (($(stat -c %s models.db) == $(stat -c %s before.db))); do :; done
    kill -KILL "$pid" || true
    wait "$pid" || true
    expect 0 modelrepo fsck --json
    cmp before.db models.db || json_is .versions 2
}

test_a_file_size_limit_is_an_error_that_loses_nothing() {
    expect 0 modelrepo import "$EXAMPLE"
    cp models.db before.db
    dense big.onnx 1 2000000
    expect 2 prlimit --fsize=4000000 modelrepo import big.onnx
    err_has models.db
    cmp before.db models.db
}

test_diff_reports_structure_weights_and_values() {
    two_versions
    expect 0 modelrepo diff m m.onnx
    expect 1 modelrepo diff m:1 m:2 --json
    json_is '[.structure, [.weights[] | .name, .max_change], .first_tensor.name]' '[[],["b",0.5],"u"]'
    expect 0 modelrepo import "$EXAMPLE" --fix
    expect 1 modelrepo diff two_branch:1 two_branch:2 --json
    json_is '[[.structure[].kind], .weights, .outputs, .not_run]' '[["added"],[],[],null]'
}

test_a_saved_store_of_each_format_still_works() {
    local saved
    for saved in "$ROOT"/tests/data/stores/*.db.gz; do
        gzip -dc "$saved" >models.db
        expect 0 modelrepo tag two_branch@old two_branch:1
        expect 0 modelrepo fsck
        expect 1 modelrepo check two_branch@old
        expect 0 modelrepo verify two_branch@stable
        expect 0 modelrepo export two_branch:1 -o out.onnx
        cmp "$EXAMPLE" out.onnx
        expect 0 modelrepo import "$EXAMPLE" --name again --fix --record
    done
}

run_tests
