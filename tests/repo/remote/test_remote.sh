#!/usr/bin/env bash
# push and pull. The remote is a folder, or with S3_TEST_BUCKET (see with_s3.sh) a real S3 server.
source "$(dirname "$0")/../../support/lib.sh"

alice() { modelrepo --db alice.db "$@"; }
bob() { modelrepo --db bob.db "$@"; }
carol() { modelrepo --db carol.db "$@"; }

use_remote() {
    REMOTE=$PWD/remote
    [[ -z ${S3_TEST_BUCKET:-} ]] || REMOTE="s3://$S3_TEST_BUCKET/$$ & co/${PWD##*/}"
}
needs_folder() { [[ -z ${S3_TEST_BUCKET:-} ]] || inapplicable; }
needs_s3() { [[ -n ${S3_TEST_BUCKET:-} ]] || inapplicable; }

# add WHO OP: a version of the model m.
add() {
    mkmodel "$1.onnx" "input x: float32[2,64]; const w: float32[64,64]; t = MatMul(x, w); y = $2(t); return y"
    "$1" import "$1.onnx" --name m >/dev/null
}

# edge WHO OP: a definition of the target edge.
edge() {
    echo "{\"name\": \"edge\", \"rules\": [{\"ops\": [\"$2\"], \"effect\": \"take\"}]}" >edge.json
    "$1" target add edge.json
}
edge_of() { "$1" target show edge | grep -oE 'Relu|Tanh|Exp|Sin' | sort -u; }

# race WHO WHO: both push to a folder without seeing the other's push.
race() {
    cp -r remote fork
    "$1" push remote && "$2" push fork
    cp -r fork/objects fork/entries remote
    rm -r fork
}

rows() { sqlite3 -readonly "$1.db" "$2"; }
ops_of() { rows "$1" 'SELECT group_concat(version || op, " ") FROM (SELECT * FROM nodes WHERE position = 1 ORDER BY version)'; }
tag_of() { rows "$1" "SELECT op FROM tags JOIN nodes USING (model, version) WHERE position = 1"; }

same_in_both() {
    [[ -n $(rows alice "$1") ]] || fail "no rows for $1"
    equal "$(rows bob "$1")" "$(rows alice "$1")"
}

test_a_store_arrives_whole() {
    use_remote
    echo '{"name": "edge", "rules": [{"ops": ["PRelu"], "effect": "take"}]}' >edge.json
    alice import "$EXAMPLE" --name "it's 模型" --fix
    alice record --layers --rtol 0.1234567890123456789
    alice extract "it's 模型" --name part --to /backbone/Conv_output_0
    alice tag "it's 模型@stable" "it's 模型:2"
    alice target add edge.json
    expect 0 alice push "$REMOTE" --json
    json_is '[.versions, .cases, .tags, .targets]' '[3,1,1,1]'
    expect 0 bob pull "$REMOTE"
    for view in versions nodes attributes tensors edges hazards cases; do
        same_in_both "SELECT * FROM $view ORDER BY 1, 2, 3, 4"
    done
    expect 0 bob verify "it's 模型@stable" --exact
    expect 1 bob check "it's 模型:1" --target edge
    expect 0 bob fsck
    bob export "it's 模型:1" -o back.onnx
    cmp back.onnx "$EXAMPLE"
}

test_only_what_is_lacking_moves() {
    use_remote
    model() { mkmodel m.onnx "input x: float32[1,1536]; const a: float32[1536,1536]; const $1: float32[1536,64];
        t = MatMul(x, a); y = MatMul(t, $1); return y"; }
    model b && alice import m.onnx --record
    alice push "$REMOTE" && bob pull "$REMOTE"
    expect 0 bob verify
    for again in 'alice push' 'bob push' 'bob pull'; do
        # shellcheck disable=SC2086 # two words
        expect 0 $again "$REMOTE" --json
        json_is '[.versions, .cases, .bytes]' '[0,0,0]'
    done
    model c && alice import m.onnx
    for again in 'alice push' 'bob pull'; do
        # shellcheck disable=SC2086
        expect 0 $again "$REMOTE" --json
        json_is '.bytes - 1536 * 64 * 4 | . >= 0 and . < 4000' true
    done
}

test_a_ref_limits_what_moves_and_the_rest_can_follow() {
    use_remote
    add alice Neg && add alice Abs && add alice Neg
    alice tag m@old m:2
    alice import "$EXAMPLE"
    alice push "$REMOTE" m
    expect 2 bob pull "$REMOTE" two_branch
    [[ ! -e bob.db ]] || fail 'a store was made'
    alice push "$REMOTE"
    bob pull "$REMOTE" m@old
    equal "$(ops_of bob) $(tag_of bob)" '2Abs Abs'
    bob pull "$REMOTE" m
    equal "$(ops_of bob)" '1Neg 2Abs 3Neg'
    equal "$(rows bob 'SELECT version FROM versions WHERE latest')" 3
}

test_a_repair_stays_in_its_family_when_the_original_is_gone() {
    use_remote
    alice import "$EXAMPLE" --fix --record
    alice rm two_branch:1
    alice push "$REMOTE" && bob pull "$REMOTE"
    expect 0 bob verify two_branch:2
    bob rm two_branch:2
    bob pull "$REMOTE"
    expect 0 bob verify two_branch:2
}

test_two_versions_with_one_number_both_survive() {
    use_remote
    add alice Neg && alice push "$REMOTE" && bob pull "$REMOTE"
    add alice Abs && add bob Exp
    alice record && bob record
    alice push "$REMOTE" >alice.out &
    bob push "$REMOTE" >bob.out
    wait $!
    cat alice.out bob.out >both.out
    has both.out 'a different m:2'
    expect 0 alice pull "$REMOTE"
    out_has 'is m:3 here'
    bob pull "$REMOTE" && carol pull "$REMOTE"
    equal "$(ops_of alice), $(ops_of bob)" '1Neg 2Abs 3Exp, 1Neg 2Exp 3Abs'
    for who in alice bob carol; do
        expect 0 "$who" verify m:2 m:3
        expect 0 "$who" push "$REMOTE" --json
        json_is '[.versions, .cases]' '[0,0]'
    done
}

test_a_renumbered_version_names_its_parent_by_the_number_here() {
    use_remote
    add bob Neg
    alice import "$EXAMPLE" --name m --fix
    alice extract m:2 --name part --to /backbone/Conv_output_0
    alice push "$REMOTE"
    bob pull "$REMOTE" m:2 part && bob pull "$REMOTE"
    same_in_both "SELECT v.digest, p.digest FROM version AS v JOIN versions AS p
        ON p.model = v.parent_model AND p.version = v.parent_number ORDER BY 1"
}

test_a_tag_follows_the_side_that_moved_it() {
    use_remote
    add alice Neg && add alice Abs
    alice tag m@live m:1 && alice push "$REMOTE" && bob pull "$REMOTE"
    bob tag m@live m:2 && bob push "$REMOTE"
    expect 0 alice push "$REMOTE"
    alice pull "$REMOTE"
    equal "$(tag_of alice)" Abs
    # A roll-back to where the tag has been is a move like any other.
    alice tag m@live m:1 && alice push "$REMOTE"
    bob push "$REMOTE" && bob pull "$REMOTE"
    equal "$(tag_of bob)" Neg
    bob tag --delete m@live && bob push "$REMOTE" && alice pull "$REMOTE"
    equal "$(tag_of alice)" ''
}

test_a_tag_that_moved_on_both_sides_is_reported_and_can_be_settled() {
    use_remote
    add alice Neg && add alice Abs && add alice Exp
    alice tag m@live m:1 && alice push "$REMOTE" && bob pull "$REMOTE"
    bob tag m@live m:3
    alice tag m@live m:2 && alice push "$REMOTE"
    expect 1 bob push "$REMOTE"
    out_has 'm@live has moved on both sides'
    expect 1 bob pull "$REMOTE"
    carol pull "$REMOTE"
    equal "$(tag_of bob) $(tag_of carol)" 'Exp Abs'
    bob tag m@live m:2 && bob tag m@live m:3
    expect 0 bob push "$REMOTE"
    expect 0 alice pull "$REMOTE"
    equal "$(tag_of alice)" Exp
}

test_a_target_follows_the_side_that_changed_it() {
    use_remote
    add alice Neg && edge alice Relu && alice push "$REMOTE" && bob pull "$REMOTE"
    edge bob Tanh && bob push "$REMOTE" && alice pull "$REMOTE"
    expect 0 alice target show edge
    out_has Tanh
    edge alice Exp && edge bob Sin && alice push "$REMOTE"
    expect 1 bob push "$REMOTE"
    expect 1 bob pull "$REMOTE"
    expect 0 bob target show edge
    out_has Sin
}

test_a_target_can_go_back_to_an_earlier_definition() {
    use_remote
    add alice Neg && edge alice Relu && alice push "$REMOTE" && carol pull "$REMOTE"
    edge alice Tanh && alice push "$REMOTE" && bob pull "$REMOTE"
    # Having tried the newer definition from a file is not going back from it.
    expect 0 carol import "$EXAMPLE" --target edge.json
    expect 0 carol push "$REMOTE" --json
    json_is .targets 0
    edge alice Relu && alice push "$REMOTE" && alice pull "$REMOTE" && bob pull "$REMOTE"
    equal "$(edge_of alice) $(edge_of bob)" 'Relu Relu'
}

test_a_version_that_brings_their_target_does_not_hide_the_conflict() {
    use_remote
    add alice Neg && add bob Neg && edge bob Sin && edge alice Exp
    alice import "$EXAMPLE" --target edge && alice push "$REMOTE"
    bob pull "$REMOTE" two_branch
    expect 1 bob push "$REMOTE"
    expect 1 bob pull "$REMOTE"
    out_has 'edge has changed on both sides'
}

test_a_race_over_a_target_can_be_settled() {
    needs_folder
    add alice Neg && add bob Abs && alice push remote
    edge alice Relu && edge bob Relu && race alice bob
    expect 0 carol pull remote
    edge alice Exp && edge bob Sin && race alice bob
    expect 1 carol pull remote
    expect 0 carol push remote --json
    json_is .targets 0
    expect 1 bob pull remote
    expect 0 bob push remote
    carol pull remote && alice pull remote
    equal "$(edge_of alice) $(edge_of carol)" 'Sin Sin'
}

test_four_workers_verify_each_case_once() {
    use_remote
    local seed worker pids=()
    add alice Neg
    alice import "$EXAMPLE" --fix
    for seed in 1 2 3 4 5; do alice record --case "c$seed" --seed $seed; done
    alice push "$REMOTE"
    for worker in 1 2 3 4; do
        (
            export MODELREPO_DB=worker$worker.db
            modelrepo pull "$REMOTE" && modelrepo verify --shard $worker/4
        ) &
        pids+=($!)
    done
    for worker in "${pids[@]}"; do wait "$worker"; done
    for worker in 1 2 3 4; do rows "worker$worker" 'SELECT model, case_name FROM results WHERE passed'; done >seen
    equal "$(sort seen)" "$(rows alice 'SELECT model, name FROM cases' | sort)"
}

test_a_slurm_array_verifies_each_case_once_whatever_its_ids() {
    needs_folder
    # task ID MIN MAX STEP COUNT [SHARDS]
    # shellcheck disable=SC2317 # expect calls it
    task() {
        SLURM_ARRAY_TASK_ID=$1 SLURM_ARRAY_TASK_MIN=$2 SLURM_ARRAY_TASK_MAX=$3 SLURM_ARRAY_TASK_STEP=$4 \
            SLURM_ARRAY_TASK_COUNT=$5 "$ROOT/examples/slurm_verify.sh" remote "${@:6}"
    }
    add alice Neg && alice push remote
    expect 2 task 1 1 2 1 2
    alice record --case one && alice record --case two && alice push remote
    for id in 0 5 10; do expect 0 task $id 0 10 5 3; done
    equal "$(grep -c '<testcase' verify-*.xml | xargs)" 'verify-1.xml:1 verify-2.xml:1 verify-3.xml:0'
    rm verify-*.xml
    expect 0 task 2 2 2 1 1 3
    has verify-2.xml '"two"'
    expect 2 task 1 1 7 1 3
    err_has 'not evenly spaced'
}

test_a_push_that_is_cut_short_is_invisible_and_resumes() {
    needs_folder
    use_remote
    add alice Neg && alice push "$REMOTE"
    mkmodel big.onnx 'input x: float32[1,64]; const a: float32[64,64]; const b: float32[64,16384];
        t = MatMul(x, a); y = MatMul(t, b); return y'
    alice import big.onnx
    # shellcheck disable=SC2317 # expect calls it
    limited() (ulimit -f 1024 && alice push "$REMOTE")
    expect 2 limited
    bob pull "$REMOTE"
    equal "$(rows bob 'SELECT model FROM versions')" m
    local before
    before=$(find remote/objects -type f | wc -l)
    expect 0 alice push "$REMOTE" --json
    json_is ".objects + $before" "$(find remote/objects -type f | wc -l)"
    bob pull "$REMOTE"
    same_in_both 'SELECT digest FROM versions ORDER BY 1'
}

test_a_newer_format_is_refused() {
    needs_folder
    add alice Neg && alice push remote
    echo '{"format": 2}' >remote/modelrepo.json
    expect 2 alice push remote
    err_has 'newer modelrepo'
}

test_damage_in_a_store_is_not_published() {
    use_remote
    add alice Neg && alice record
    local damage
    for damage in "node SET op = 'Abs'" 'piece SET skip = 1' 'recording SET rtol = 9'; do
        cp alice.db bob.db
        sqlite3 bob.db "UPDATE $damage"
        expect 2 bob push "$REMOTE"
        err_has 'm:1'
    done
    alice push "$REMOTE"
    expect 0 carol pull "$REMOTE"
}

test_a_web_address_can_be_pulled_from_but_not_pushed_to() {
    needs_folder
    use_remote
    add alice Neg && alice push "$REMOTE" && add alice Abs && alice push "$REMOTE"
    # shellcheck disable=SC2016,SC2317 # expect calls it; only the inner shell knows the port
    served() { serve . 'ok drop code=503' bash -c 'modelrepo --db bob.db "$1" "$SERVER/$2"' - "$@"; }
    expect 0 served pull remote/
    same_in_both 'SELECT version, digest FROM versions'
    expect 2 served pull elsewhere
    err_has 'nothing has been pushed'
    expect 2 bob push https://user:hunter2@127.0.0.1/remote
    err_has read-only
    err_lacks hunter2
}

test_a_prefix_that_servers_would_shorten_is_refused() {
    add alice Neg
    for prefix in ./a a/../b a/..; do
        AWS_ENDPOINT_URL_S3=unused://nowhere expect 2 alice push "s3://bucket/$prefix"
        err_has "'.' or '..'"
    done
}

test_listings_of_more_than_one_page_are_read_to_their_end() {
    needs_s3
    use_remote
    {
        echo 'input t0: float32[2];'
        for ((i = 1; i <= 1100; i++)); do echo "t$i = Add(t$((i - 1)), $i.5);"; done
        echo 'return t1100'
    } | mkmodel many.onnx
    alice import many.onnx
    expect 0 alice push "$REMOTE" --json
    json_is '.objects > 1000' true
    expect 0 alice push "$REMOTE" --json
    json_is .objects 0
}

test_credentials_are_checked_and_never_kept_or_shown() {
    needs_s3
    use_remote
    add alice Neg
    AWS_SECRET_ACCESS_KEY=wrong-secret expect 2 alice push "$REMOTE"
    err_has SignatureDoesNotMatch
    err_lacks wrong-secret
    AWS_ACCESS_KEY_ID='' expect 2 alice push "$REMOTE"
    err_has 'set AWS_ACCESS_KEY_ID'
    alice push "$REMOTE" && bob pull "$REMOTE"
    lacks alice.db "$AWS_SECRET_ACCESS_KEY"
    lacks bob.db "$AWS_SECRET_ACCESS_KEY"
}

run_tests
