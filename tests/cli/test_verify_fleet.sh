#!/usr/bin/env bash
# Verifying many cases: with a runner, several at a time, in shards, and for CI.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

SOUND='modelrepo run {model} --unverified --inputs {inputs} -o {outputs}'

# fill MODEL:SIZE...: imports each model and records the cases a, b and c.
fill() {
    local model name
    for model; do
        mkmodel "${model%:*}.onnx" "input x: float32[${model#*:}]; y = Softmax(x); return y"
        expect 0 modelrepo import "${model%:*}.onnx"
    done
    for name in a b c; do
        expect 0 modelrepo record --case $name --seed "$((16#$name))"
    done
}

test_a_runner_works_on_a_version_with_hazards() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo record two_branch --runner "$SOUND"
    sql_is 'SELECT producer, numerics IS NULL FROM cases' "$SOUND|1"
    expect 0 modelrepo verify --runner "$SOUND" --exact
    expect 1 modelrepo verify --runner "${SOUND/unverified/emulate}"
    sql_is 'SELECT passed, max_error > 0.1 FROM results' $'1|0\n0|1'
}

test_a_runner_that_fails_on_one_model_fails_only_its_cases() {
    fill m:4 n:5
    expect 1 modelrepo verify -j 2 --json \
        --runner "modelrepo show {model} | grep -qF '[4]' && { echo no fours >&2; exit 3; }; $SOUND"
    json_is '[.cases[] | .passed]' '[false,false,false,true,true,true]'
    json_is '.cases[0].error | contains("no fours")' true
    sql_is 'SELECT count(*), sum(passed) FROM results' '6|3'
}

test_jobs_run_at_the_same_time_across_models() {
    fill m:4 n:5
    mkdir started
    # Each run waits until another has started.
    expect 0 modelrepo verify --case a -j 2 --timeout 60 --runner "mktemp -p '$PWD/started'
        until [ \$(ls '$PWD/started' | wc -l) = 2 ]; do sleep 0.02; done; $SOUND"
}

test_jobs_change_nothing_in_the_output() {
    fill m:40000 n:5 o:6
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo record two_branch --unverified
    expect 1 modelrepo verify
    cat "$OUT" "$ERR" >alone
    expect 1 modelrepo verify -j 5
    cat "$OUT" "$ERR" | cmp - alone
}

shard() {
    modelrepo verify --shard "$1" --json | jq -r '.cases[] | .model + "/" + .name'
}

test_shards_hold_each_case_once_and_spread_the_costly_ones() {
    fill big:400000 m:4 n:4
    local index
    for index in 1 2 3; do
        shard $index/3 >"shard$index"
        equal "$(grep -c big "shard$index")/$(wc -l <"shard$index")" 1/3
    done
    equal "$(sort -u shard? | wc -l)" 9

    # Another store, filled in another order, splits them in the same way.
    rm models.db
    fill n:4 m:4 big:400000
    shard 2/3 | cmp - shard2
}

test_an_empty_or_malformed_shard_is_no_pass() {
    fill m:4
    local text
    for text in 4/4 0/2 3/2 2 1/x; do
        expect 2 modelrepo verify --shard $text
        err_has "$text"
    done
}

test_junit_counts_failures_and_errors_and_keeps_text_as_text() {
    fill m:4
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo record two_branch --unverified --case '<a href="x">&'
    expect 1 modelrepo verify --junit out.xml
    has out.xml '<testsuites name="modelrepo" tests="4" failures="0" errors="1"'
    has out.xml 'name="&#60;a href=&#34;x&#34;&#62;&#38;"'

    expect 1 modelrepo verify m --junit out.xml \
        --runner "printf '</failure>\\001\\377\\357\\277\\276' >&2; false {model} {inputs} {outputs}"
    has out.xml '<testsuite name="m:1" tests="3" failures="3" errors="0"'
    has out.xml '&#60;/failure&#62;\x01\xff\xef\xbf\xbe'
    expect 1 env LC_ALL=C grep '[^ -~]' out.xml
    expect 2 modelrepo verify m --junit models.db
}

run_tests
