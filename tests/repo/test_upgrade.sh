#!/usr/bin/env bash
# A store from an earlier release gives this program's verdicts, whether or not it can be written.
source "$(dirname "$0")/../support/lib.sh"

ROWS='SELECT model, version, target, kind, position FROM hazards_by_target ORDER BY 1, 2, 3, 4, 5'

# Root obeys permissions only once it has dropped its capabilities.
unprivileged() {
    if ((EUID == 0)); then setpriv --bounding-set=-all --inh-caps=-all "$@"; else "$@"; fi
}

# A store of format 1 in which two_branch:1 has a stale read, but is stored as clean.
falsely_clean() {
    gzip -dc "$ROOT/tests/data/stores/format-1.db.gz" >models.db
    sql_is 'SELECT kind FROM hazards' stale-read
    sqlite3 models.db 'DELETE FROM writer'
    sql_is 'SELECT count(*) FROM hazards' 0
}

# gives_the_verdict COMMAND...: where the command runs modelrepo.
gives_the_verdict() {
    expect 1 "$@" check two_branch:1
    out_has stale-read
    expect 1 "$@" run two_branch:1
    expect 0 "$@" show two_branch:1 --json
    json_is .hazards 1
    expect 0 "$@" sql 'SELECT version, kind FROM hazards' --json
    json_is .rows '[{"version":1,"kind":"stale-read"}]'
    expect 0 "$@" list --json
    json_is '[.models[].hazards]' '[0]'
    expect 0 "$@" verify
    expect 0 "$@" fsck
}

# Comments and spacing differ where a migration has altered a table.
schema_of() {
    sqlite3 "$1" "SELECT format('%s %s %s;', type, name, sql) FROM sqlite_schema ORDER BY name;
        SELECT * FROM cache_entry; SELECT * FROM sqlite_stat1 ORDER BY 1, 2; PRAGMA user_version" |
        sed 's/--.*//' | tr -d ' \n"' | tr ';' '\n'
}

test_an_upgraded_store_has_the_schema_of_a_new_one() {
    expect 0 modelrepo import "$EXAMPLE" --db new.db
    gzip -dc "$ROOT/tests/data/released/0.1.0/store-0.1.0.db.gz" >models.db
    expect 0 modelrepo list
    diff <(schema_of new.db) <(schema_of models.db)
}

# dump STORE TABLE...: the rows of those tables, in the columns that they have in old.db.
dump() {
    local table
    for table in "${@:2}"; do
        echo "SELECT format('SELECT ''$table'', %s FROM $table;', group_concat('quote(' || name || ')'))
              FROM pragma_table_info('$table');"
    done | sqlite3 -bail old.db | sqlite3 -bail "$1" | sort
}

test_an_upgrade_keeps_every_row_and_every_checked_target() {
    local tables checks='SELECT id, version_id, target_id FROM'
    gzip -dc "$ROOT/tests/data/released/0.1.0/store-0.1.0.db.gz" | tee old.db >models.db
    expect 0 modelrepo list
    mapfile -t tables < <(sqlite3 old.db "ATTACH 'models.db' AS new;
        SELECT name FROM main.sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_stat*'
        AND name NOT IN (SELECT name FROM new.cache_entry) AND name <> 'descent'")
    dump old.db "${tables[@]}" >old.txt
    dump models.db "${tables[@]}" >new.txt
    has old.txt 'recorded_array|'
    equal "$(comm -23 old.txt new.txt | cut -c 1-200)" ''
    sql_is "$checks checked_target ORDER BY 1" "$(sqlite3 old.db "$checks analysis ORDER BY 1")"
    sql_is 'PRAGMA integrity_check; PRAGMA foreign_key_check' ok

    # The order that is guessed from numbers has the same latest versions.
    sql_is 'SELECT count(*) FROM ranked_version AS v WHERE latest IS NOT
            (rank = (SELECT max(rank) FROM ranked_version WHERE model_id = v.model_id))' 0
}

test_a_read_only_store_shows_what_an_upgraded_one_does() {
    unprivileged true || skip
    local view
    gzip -dc "$ROOT/tests/data/released/0.1.0/store-0.1.0.db.gz" | tee shelf.db >models.db
    chmod a-w shelf.db
    for view in cases results versions version_event checked_target; do
        expect 0 modelrepo sql --csv "SELECT * FROM $view"
        sort "$OUT" >upgraded.csv
        expect 0 unprivileged modelrepo sql --csv "SELECT * FROM $view" --db shelf.db
        sort "$OUT" | diff upgraded.csv -
    done
    equal "$(sqlite3 -readonly shelf.db 'PRAGMA user_version')" 1
}

test_any_command_corrects_a_false_clean_for_the_stock_shell_too() {
    falsely_clean
    sqlite3 models.db 'CREATE TABLE mine AS SELECT 5; CREATE VIEW bad AS SELECT kind FROM hazards'
    expect 0 modelrepo log two_branch
    sql_is 'SELECT * FROM mine, bad' '5|stale-read'
    cp models.db upgraded.db
    expect 0 modelrepo list
    cmp upgraded.db models.db
    gives_the_verdict modelrepo
}

# Release 0.1.0 wrote this store. It holds planned_badly.tflite, whose own plan is faulty, and as
# a1 the archive expand_write with aten.broadcast_to in place of aten.expand. The first has a stale
# read, two faults in its plan, and a hazard in a signature that the release did not read.
test_hazards_that_the_release_missed_are_found() {
    unprivileged true || skip
    gzip -dc "$ROOT/tests/data/stores/missed/hazards-0.1.0.db.gz" >models.db
    sql_is 'SELECT model, kind FROM hazards' 'planned_badly|stale-read'
    local mode
    for mode in a-w u+w; do
        chmod "$mode" models.db
        expect 1 unprivileged modelrepo check a1
        out_has self-overlap
        expect 0 unprivileged modelrepo list --json
        json_is '[.models[].hazards]' '[1,4]'
        expect 0 unprivileged modelrepo fsck
    done
    sql_is 'SELECT DISTINCT kind FROM hazards ORDER BY 1' \
        $'lifetime-overlap\nnot-checked\nself-overlap\nstale-read'
}

# Release 0.1.0 made this store with `import planned_badly.tflite --fix --record`.
test_cases_still_pass_on_a_version_whose_hazards_the_release_missed() {
    gzip -dc "$ROOT/tests/data/stores/missed/recorded-0.1.0.db.gz" >models.db
    expect 1 modelrepo check
    expect 0 modelrepo verify
    err_has 'has hazards that were not known when its cases were recorded'
    expect 1 modelrepo verify planned_badly:1
    expect 1 modelrepo verify --target tflite
    expect 1 modelrepo run planned_badly
}

# Release 0.1.0 made this store with `import --record` of programs that torch.export saved. einsum,
# atleast_2d and max_out write to their input through einsum('ij->ji'), atleast_2d and max(out=).
# clean and inner write to a result, the latter through atleast_2d. known has x.add_(1), and was
# then fixed and recorded. both has x.mul_(2) and atleast_2d(y).add_(1), and was imported with --fix.
old_pt2_store() {
    gzip -dc "$ROOT/tests/data/stores/missed/pt2-0.1.0.db.gz" >"$1"
}

# finds_the_missed_writes COMMAND...: where the command runs modelrepo.
finds_the_missed_writes() {
    local name
    for name in einsum atleast_2d max_out both:1 both:2; do
        expect 1 "$@" check "$name"
        out_has 'importing its file again finds'
    done
    out_has 'finds 1 hazard there' # the copy in both:2 repairs the other
    for name in clean inner known:2; do
        expect 0 "$@" check "$name"
        out_lacks 'writes and views'
        expect 0 "$@" check "$name" --target pt2
        out_lacks 'not checked'
    done
    expect 0 "$@" sql "SELECT DISTINCT model FROM hazards WHERE kind = 'not-checked' ORDER BY 1" --json
    json_is '[.rows[].model]' '["atleast_2d","both","einsum","max_out"]'
    expect 0 "$@" verify clean
    expect 0 "$@" verify known
}

test_writes_that_the_release_missed_in_a_pt2_file_are_found() {
    unprivileged true || skip
    old_pt2_store models.db
    local mode
    for mode in a-w u+w; do
        chmod "$mode" models.db
        finds_the_missed_writes unprivileged modelrepo
    done
}

test_writes_that_the_release_missed_are_found_after_a_pull() {
    old_pt2_store old.db
    MODELREPO_DB=old.db expect 0 modelrepo push ./remote
    expect 0 modelrepo pull ./remote
    finds_the_missed_writes modelrepo
}

test_importing_a_pt2_file_again_closes_the_gap() {
    old_pt2_store models.db
    local name remedy
    for name in einsum max_out; do
        remedy=$(modelrepo check "$name" | sed -n 's/.*remedy: \((d=.*\)/\1/p' || true)
        expect 0 eval "$remedy"
        expect 1 modelrepo check "$name:2"
        out_has input-overwritten
        out_lacks 'not checked'
        expect 0 modelrepo fix "$name"
        expect 0 modelrepo check "$name:3"
        out_lacks 'not checked'
    done
}

test_a_cache_of_another_version_or_shape_is_made_anew_under_every_target() {
    expect 0 modelrepo import "$EXAMPLE" --fix --record
    jq '.name = "other"' "$ROOT/sql/targets/inplace.json" >other.json
    expect 1 modelrepo check two_branch:1 --target ./other.json
    local edit before
    before=$(sqlite3 models.db "$ROWS")
    [[ $before == *other* ]]
    for edit in 'DROP VIEW analysis_version; CREATE VIEW analysis_version AS SELECT 1 AS number' \
        'ALTER TABLE placement ADD COLUMN extra TEXT' 'DROP INDEX tensor_use_by_region' \
        "CREATE TABLE obsolete (n); INSERT INTO cache_entry VALUES ('obsolete', 'table')"; do
        sqlite3 models.db "DELETE FROM writer; $edit"
        expect 0 modelrepo list
        sql_is "$ROWS" "$before"
    done
    sql_is "SELECT count(*) FROM sqlite_schema WHERE name = 'obsolete'" 0
}

test_a_read_only_store_gives_the_verdict_and_is_not_changed() {
    unprivileged true || skip
    falsely_clean
    cp models.db before.db
    chmod a-w models.db
    gives_the_verdict unprivileged modelrepo
    echo "SELECT tag FROM tags WHERE (SELECT count(*) FROM hazards) = 0" >rule.sql
    expect 1 unprivileged modelrepo check two_branch:2 --rule rule.sql
    out_has stable
    expect 2 unprivileged modelrepo gc
    err_has read-only
    cmp before.db models.db
}

test_a_damaged_version_is_not_checked_and_the_rest_is() {
    falsely_clean
    sqlite3 models.db "UPDATE node SET op = 'Abs' WHERE version_id = 2"
    cp models.db shelf.db
    expect 0 modelrepo list
    out_has 'not checked'
    err_has 'two_branch:2 is not checked'
    sql_is 'SELECT version, kind FROM hazards ORDER BY 1' $'1|stale-read\n2|not-checked'
    sql_is "SELECT version FROM unchecked WHERE reason LIKE '%damaged%'" 2
    expect 2 modelrepo check two_branch:2
    expect 1 modelrepo fsck
    expect 0 modelrepo rm two_branch:1

    # A read-only store analyses only what is asked for, so only the last of these meets the damage.
    unprivileged true || skip
    chmod a-w shelf.db
    export MODELREPO_DB=shelf.db
    expect 1 unprivileged modelrepo check two_branch:1
    equal "$(cat "$ERR")" ''
    expect 0 unprivileged modelrepo sql 'SELECT * FROM versions'
    equal "$(cat "$ERR")" ''
    expect 0 unprivileged modelrepo sql 'SELECT kind FROM hazards WHERE latest'
    out_has not-checked
    err_has 'two_branch:2 is not checked'
}

test_an_upgrade_that_stopped_half_way_shows_as_not_checked_and_is_resumed() {
    expect 0 modelrepo import "$EXAMPLE"
    sqlite3 models.db 'PRAGMA foreign_keys = ON; DELETE FROM analysis'
    sql_is 'SELECT kind FROM hazards' not-checked
    expect 0 modelrepo log two_branch
    sql_is 'SELECT kind FROM hazards' stale-read
}

test_a_store_with_no_room_for_the_upgrade_is_read_as_it_is() {
    falsely_clean
    cp models.db before.db
    gives_the_verdict prlimit --fsize=20000 modelrepo
    err_has 'without being upgraded'
    expect 2 prlimit --fsize=20000 modelrepo rm two_branch:1
    err_has 'must be upgraded'
    cmp before.db models.db
}

test_several_processes_upgrade_one_store_at_once() {
    local pids=() pid i
    gzip -dc "$ROOT/tests/data/released/0.1.0/store-0.1.0.db.gz" >models.db
    for i in {1..6}; do
        modelrepo sql --csv "$ROWS" >"rows-$i.csv" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    expect 0 modelrepo sql --csv "$ROWS"
    out_has stale-read
    out_lacks not-checked
    for i in {1..6}; do cmp "$OUT" "rows-$i.csv"; done
    expect 0 modelrepo fsck
}

run_tests
