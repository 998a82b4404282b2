#!/usr/bin/env bash
# The sql command, and the queries and columns that docs/sql.md gives.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

FOREVER='WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n'

test_json_keeps_types_and_every_column() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo sql --json "SELECT 1 AS a, 0.5 AS a, NULL AS n, x'00ff' AS b, '007' AS t"
    json_is .rows '[{"a":1,"a:2":0.5,"n":null,"b":"00ff","t":"007"}]'
    expect 0 modelrepo sql --json - <<<'SELECT * FROM nodes WHERE 0; -- none'
    json_is .rows '[]'
}

test_text_stays_text_in_csv_and_in_a_table() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo sql --csv \
        "SELECT '=1+1' AS \"@a\", -2 AS b, ' -2' AS c, 'x,\"y\"' || char(10) AS d, NULL AS e"
    equal "$(cat "$OUT")" $'\'@a,b,c,d,e\n\'=1+1,-2,\' -2,"x,""y""\n",'
    expect 0 modelrepo sql "SELECT char(27) || '[2J'"
    out_lacks $'\e'
    out_has '\x1b[2J'
}

test_a_query_cannot_write() {
    expect 0 modelrepo import "$EXAMPLE"
    cp models.db before.db
    for query in 'DELETE FROM node' "VACUUM INTO 'copy.db'" "ATTACH 'copy.db' AS copy"; do
        expect 2 modelrepo sql "$query"
        err_has read-only
    done
    cmp before.db models.db
    [[ ! -e copy.db ]]
}

test_a_query_stops_at_its_time_out_and_on_ctrl_c() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 2 modelrepo sql --timeout 0.05 "$FOREVER"
    err_has 'the query'
    expect 130 timeout --preserve-status -s INT -k 10 0.3 modelrepo sql --timeout 0 "$FOREVER"
}

test_the_views_have_the_columns_that_the_manual_lists() {
    expect 0 modelrepo import "$EXAMPLE"
    local view columns count=0
    while IFS='|' read -r _ view _ columns _; do
        expect 0 modelrepo sql "SELECT $columns FROM ${view//\`/}"
        count=$((count + 1))
    done < <(grep '| model, ' "$ROOT/docs/sql.md")
    equal $count 11
}

test_the_queries_of_the_manual_give_their_answers() {
    local weight='const w: float32[32,1,3,3]' query
    mkmodel a.onnx "input x: float32[1,32,4,4]; $weight;
        t = Conv(x, w, group=32, kernel_shape=[3,3]); r = Relu(t); y = Mul(r, t); return y"
    mkmodel b.onnx "input x: float32[1,1,4,4]; $weight;
        t = Conv(x, w, group=1, kernel_shape=[3,3]); u = Erf(t); y = Mul(u, [2.0]); return y"
    expect 0 modelrepo import a.onnx b.onnx
    awk '/^```sql/ { file = "query" ++n ".sql"; next } /^```/ { file = "" } file { print > file }' \
        "$ROOT/docs/sql.md"
    for query in query*.sql; do
        modelrepo sql --csv - <"$query" | tail -n +2 >ours.csv
        sqlite3 -readonly -csv models.db <"$query" | cmp - ours.csv
        cat ours.csv
    done >answers.csv
    equal "$(xargs <answers.csv)" 'a,stale-read,1 a,1 Mul,2 Erf,1 w,1152,a,b a,t,2'
}

test_a_query_is_read_as_editors_save_it() {
    expect 0 modelrepo import "$EXAMPLE"
    printf '\xef\xbb\xbf-- café\r\nSELECT unicode(\x27é\x27) AS n;\r\n' >utf-8.sql
    iconv -f UTF-8 -t UTF-16LE utf-8.sql >utf-16.sql
    for query in utf-8.sql utf-16.sql; do
        expect 0 modelrepo sql --json - <$query
        json_is .rows '[{"n":233}]'
        expect 1 modelrepo check two_branch --target none --rule $query
        out_has 'n = 233'
    done
}

test_a_condition_is_not_lost_to_a_false_space() {
    local space=$'\xc2\xa0'
    expect 0 modelrepo import "$EXAMPLE"
    expect 2 modelrepo sql $'SELECT *\nFROM nodes WHERE'"${space}0"
    err_has 'line 2 of the query: SQL reads a no-break'
    printf 'SELECT 1 WHERE 0 -- never\rOR 1\r' >rule.sql
    expect 2 modelrepo check two_branch --target none --rule rule.sql
    err_has 'rule.sql: line 1 of the query: a carriage return'
    local quoted="SELECT length('''$space--') AS n, 1 AS \"$space\", 2 AS [a$space]"
    expect 0 modelrepo sql --json "$quoted /* it's$space */ -- it's$space"$'\r\n'
    json_is '.rows[0].n' 4
}

run_tests
