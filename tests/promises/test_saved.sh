#!/usr/bin/env bash
# The stores and remotes that releases wrote open whole.
source "$(dirname "$0")/../support/lib.sh"
source "$(dirname "$0")/player.sh"

# each_store FUNCTION: calls it with the recording of each saved store, which is shelf/models.db.
each_store() {
    local recording
    export MODELREPO_DB=shelf/models.db
    for recording in "$RELEASES"/*/recordings/stores/*.txt; do
        cd "$(mktemp -d -p "$PWD")" || exit
        mkdir shelf
        saved_store "$(basename "$recording" .txt)" >shelf/models.db
        "$1" "$recording"
    done
}

holds() {
    transcript contents >contents.txt
    keeps "$1" contents.txt
}

holds_and_takes_more() {
    holds "$1"
    expect 0 modelrepo import "$EXAMPLE" --name more --fix --record
    expect 0 modelrepo gc
    expect 0 modelrepo fsck
    expect 0 modelrepo verify
    expect 0 view_columns shelf/models.db
}

test_a_saved_store_is_whole_and_can_be_added_to() {
    each_store holds_and_takes_more
}

# Root obeys permissions only once it has dropped its capabilities.
unprivileged() {
    if ((EUID == 0)); then setpriv --bounding-set=-all --inh-caps=-all "$@"; else "$@"; fi
}

holds_read_only() {
    cp shelf/models.db before.db
    chmod a-w shelf/models.db shelf
    expect 0 unprivileged test -r shelf/models.db
    expect 1 unprivileged touch shelf/new
    expect 1 unprivileged tee -a shelf/models.db </dev/null
    holds "$1"
    cmp before.db shelf/models.db
    equal "$(ls -A shelf)" models.db
}

test_a_saved_store_is_whole_when_read_only() {
    # shellcheck disable=SC2317,SC2329 # the player calls it
    modelrepo() { unprivileged "$BUILD/modelrepo" "$@"; }
    each_store holds_read_only
}

test_a_saved_remote_is_pulled_whole_and_can_be_pushed_to() {
    local release
    for release in "$RELEASES"/*/recordings; do
        release=${release%/*}
        cd "$(mktemp -d -p "$PWD")" || exit
        tar -xzf "$release/remote.tar.gz"
        cp -R remote before
        expect 0 modelrepo pull remote
        diff -r before remote
        holds "$release/recordings/remote.txt"

        expect 0 modelrepo import "$RELEASES/0.1.0/inputs/chain_edited.onnx" --name more --dim N=1 \
            --record
        expect 0 modelrepo tag more@new more:1
        expect 0 modelrepo push remote
        # Objects and entries never change.
        (cd before && find objects entries -type f -exec sha256sum {} +) >before.sha256
        (cd remote && sha256sum --quiet --check ../before.sha256)
        expect 0 modelrepo pull remote --db second.db
        expect 0 modelrepo verify --db second.db
        expect 0 modelrepo verify more@new --db second.db
        local digests='SELECT model, version, digest FROM versions ORDER BY 1, 2'
        sql_is "$digests" "$(sqlite3 -readonly second.db "$digests")"
    done
}

run_tests
