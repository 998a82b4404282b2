#!/usr/bin/env bash
# Stores that hold the same versions agree on the latest. SEEDS and STEPS lengthen the random test.
source "$(dirname "$0")/../../support/lib.sh"

on() { modelrepo --db "$1.db" "${@:2}"; }
rows() { sqlite3 -readonly "$1.db" "$2"; }

# train STORE WEIGHT: imports a version of m that has a hazard.
train() {
    mkmodel m.onnx "input x: float32[4]; t = Add(x, $2.5); r = Relu(t); y = Add(r, t); return y"
    on "$1" import m.onnx --name m >/dev/null
}

latest() { rows "$1" "SELECT digest FROM versions WHERE model = 'm' AND latest"; }
digest_of() { rows "$1" "SELECT digest FROM versions WHERE version = $2"; }
all_pull() { for store; do on "$store" pull r; done; }

# agree DIGEST STORE...: the view and the bare name both give that version.
agree() {
    local store
    for store in "${@:2}"; do
        equal "$store $(latest "$store")" "$store $1"
        expect 0 on "$store" show m --json
        json_is .digest "$1"
    done
}

share_first() { train a 1 && on a push r && on b pull r; }

test_rewrites_of_old_weights_do_not_displace_new_weights() {
    share_first
    train b 2 && on b push r
    on a fix m && on a rm m:2 && on a fix m
    expect 0 on a push r
    out_has 'the history of m has forked'
    all_pull a b c
    agree "$(digest_of b 2)" a b c
}

test_a_fork_is_reported_until_a_version_is_chosen_or_made() {
    share_first
    train a 2 && train b 3 && on a push r && on b push r
    expect 0 on a pull r --json
    json_is '.forks | length' 1
    json_is '.forks[0] | contains("with --latest")' true
    agree "$(digest_of b 2)" a
    expect 0 on a push r m:2 --latest --json
    json_is '[.versions, .forks]' '[0,[]]'
    for store in b c; do
        expect 0 on $store pull r
        out_lacks forked
    done
    agree "$(digest_of a 2)" a b c

    train a 4 && train b 5 && on a push r && on b pull r && train b 6
    expect 0 on b push r
    out_lacks forked
    expect 2 on b push r --latest
    expect 2 on b push r m:1 m:2 --latest
}

test_a_late_push_keeps_undisputed_numbers_and_the_latest() {
    train a 1 && train a 2 && train a 3 && on a push r
    train b 1 && train b 4 && on b push r
    all_pull a b c
    for store in b c; do equal "$(digest_of $store 3)" "$(digest_of a 3)"; done
    agree "$(digest_of a 3)" a b c
    # Removal falls back on the shared order, and so does the test for a repeated import.
    train c 3 && agree "$(digest_of a 3)" c
    on a rm m:3 && on b rm m:3
    agree "$(digest_of b 2)" a b
}

test_a_new_version_is_the_latest_whatever_the_clocks_say() {
    train a 1 && train a 2
    sqlite3 a.db "UPDATE version SET created_at = '2999-01-01T00:00:00Z';
        UPDATE version_event SET started_at = '2999-01-01T00:00:00.000Z'"
    on a push r && on b pull r
    for make in 'on b fix m' 'on b fix m:1' 'train b 3' 'train b 1'; do
        $make
        local newest
        newest=$(rows b 'SELECT digest FROM versions ORDER BY version DESC LIMIT 1')
        expect 0 on b push r
        out_lacks forked
        all_pull a b
        agree "$newest" a b
    done
}

test_gaps_and_repeats_are_no_fork() {
    train a 1 && train a 2 && train a 3 && on a fix m && on a rm m:2 && on a push r
    train b 3
    expect 0 on b push r --json
    json_is '[.versions, .forks]' '[0,[]]'
    expect 0 on b pull r
    out_lacks forked
    agree "$(latest a)" b
}

test_stores_hold_the_latest_to_the_same_cases() {
    share_first
    train a 2 && on a fix m && on a record m --case only_here
    train b 3 && on b fix m
    on a push r && on b push r && on a pull r && on b pull r && on c pull r "$(latest b)"
    for store in a b c; do
        expect 1 on $store verify m --json
        json_is '[.cases[].name]' '["only_here"]'
    done
}

# The stores and the remote are as release 0.1.0 left them when b had retrained, a had fixed the old
# weights, and both had pushed and pulled. It took those old weights for the latest in b.
test_a_fork_that_the_release_left_is_resolved_alike() {
    tar -xzf "$ROOT/tests/data/stores/forked/fork-0.1.0.tar.gz"
    on a list && on b list
    [[ $(latest a) != "$(latest b)" ]] || fail 'the upgrade changed the latest'
    local retrained
    retrained=$(digest_of b 3)
    expect 0 on b push r
    out_has forked
    all_pull a b c
    agree "$retrained" a b c
}

pick() { PICK=${*:RANDOM % $# + 1:1}; }
any_version() {
    # shellcheck disable=SC2046 # numbers
    pick $(rows "$1" 'SELECT version FROM versions')
    PICK=m:$PICK
}
exchange() { on "$@" >>log || (($? == 1)); } # tags may conflict

# `claims` has each number that a store has given, other than one that it found on the remote.
claim_new() {
    local before
    before=$(rows "$1" 'SELECT max(id) FROM version')
    "${@:2}" >>log
    rows "$1" "SELECT number, digest FROM version WHERE id > $before" | tee -a claims >new
    [[ ! -s new ]] || equal "$(latest "$1")" "$(cut -d'|' -f2 new)"
}
pull_and_claim() {
    exchange "$1" pull r "${@:2}"
    rows "$1" "SELECT number, digest FROM (SELECT number, digest FROM version
        UNION SELECT number, digest FROM removed_version) WHERE number NOT IN (
        SELECT CAST(value ->> 'version' AS INTEGER) FROM fsdir('r/entries'),
        json_each(CAST(data AS TEXT), '$.records') WHERE value ->> 'kind' = 'version')" >>claims
}

random_step() {
    local store
    pick a b c && store=$PICK
    any_version "$store"
    case $((RANDOM % 16)) in
    0 | 1) claim_new "$store" train "$store" $((RANDOM + 10)) ;;
    2) claim_new "$store" train "$store" $((RANDOM % 3)) ;;
    3) claim_new "$store" on "$store" fix m ;;
    4) claim_new "$store" on "$store" fix "$PICK" ;;
    5) on "$store" tag m@live "$PICK" >>log ;;
    6 | 7)
        claim_new "$store" on "$store" fix m
        on "$store" record m --case "c$((RANDOM % 3))" >>log
        rows "$store" 'SELECT digest, recorded_at FROM cases' >>cases
        ;;
    8)
        # The last version would take the cases with it, and a tagged one is refused.
        if (($(rows "$store" 'SELECT count(*) FROM versions') > 1)); then
            rows "$store" "SELECT digest FROM versions WHERE version = ${PICK#m:}" >>removed
            on "$store" rm "$PICK" >>log 2>&1 || true
        fi
        ;;
    9) exchange "$store" push r "$PICK" ;;
    10 | 11 | 12) exchange "$store" push r ;;
    13) pull_and_claim "$store" m:1 ;;
    *) pull_and_claim "$store" ;;
    esac
}

held_to() { on "$1" verify m --json 2>>log | jq -c '[.cases[] | [.name, .passed, .max_error]]' || true; }

check_synced() {
    local store undisputed
    agree "$(latest a)" b c new
    undisputed=$(sort -u claims | awk -F'|' '{n[$1]++; d[$2]++; line[$1] = $0; of[$1] = $2}
        END {for (i in n) if (n[i] == 1 && d[of[i]] == 1) print line[i]}' |
        { grep -vFf removed || true; } | sort)
    for store in a b c new; do
        rows $store 'SELECT version, digest FROM versions' | sort >have
        equal "$(comm -23 <(echo "$undisputed") have)" ''
        equal "$(cut -d'|' -f2 claims | grep -vFf removed | grep -vFf <(cut -d'|' -f2 have))" ''
        equal "$(rows $store 'SELECT DISTINCT digest, recorded_at FROM cases' | sort)" "$(sort -u cases)"
        equal "$(held_to $store)" "$(held_to a)"
    done
}

test_random_histories_converge() {
    local seed step store
    for seed in ${SEEDS:-1 2}; do
        echo "seed $seed"
        mkdir "$seed" && cd "$seed"
        RANDOM=$seed
        touch cases removed
        share_first >log && train c 1
        rows a 'SELECT version, digest FROM versions' >claims
        for ((step = 0; step < ${STEPS:-30}; step++)); do random_step; done
        for store in a b c; do exchange $store push r; done
        for store in a b c new; do exchange $store pull r; done
        check_synced

        any_version a
        exchange a push r "$PICK" --latest
        for store in b c new; do
            on $store pull r --json >pulled || (($? == 1))
            equal "$(jq -c .forks pulled)" '[]'
        done
        agree "$(digest_of a "${PICK#m:}")" a b c new
        cd .. && rm -r "$seed"
    done
}

run_tests
