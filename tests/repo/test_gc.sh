#!/usr/bin/env bash
# gc on a disk that is nearly full: a small tmpfs in a mount namespace of its own.
source "$(dirname "$0")/../support/lib.sh"

# on_full_disk FREE_KB COMMAND...: runs it on a copy of models.db, which then takes its place.
on_full_disk() {
    unshare -rm true || skip
    mkdir -p disk
    # shellcheck disable=SC2016 # for the inner shell
    unshare -rm bash -c 'mount -t tmpfs -o "size=$1k" none disk && cp models.db disk && cd disk &&
        { "${@:2}"; status=$?; cp models.db* ..; exit $status; }' \
        - $(($(size) / 1024 + $1)) "${@:2}"
}

size() { stat -c %s models.db; }

# What stays lies behind what goes, so its pages have to move.
store_with_garbage() {
    mkmodel gone.onnx 'input x: float32[2000000]; const v: float32[2000000]; y = Add(x, v); return y'
    mkmodel kept.onnx 'input x: float32[1000000]; const w: float32[1000000]; y = Mul(x, w); return y'
    modelrepo import gone.onnx kept.onnx
    modelrepo rm gone:1
}

test_gc_makes_room_with_a_megabyte_free() {
    store_with_garbage
    local before
    before=$(size)
    expect 0 on_full_disk 1024 modelrepo gc
    ((before - $(size) > 7500000))
    expect 0 modelrepo fsck
    modelrepo export kept -o out.onnx
    cmp out.onnx kept.onnx
}

test_gc_makes_room_in_a_store_that_has_none_for_its_upgrade() {
    gzip -dc "$ROOT/tests/data/stores/format-1.db.gz" >models.db
    sqlite3 models.db 'INSERT INTO content VALUES (999, randomblob(32), 8 << 20);
        INSERT INTO chunk SELECT NULL, 999, value, 0, zeroblob(1 << 20) FROM generate_series(0, 7);
        CREATE TABLE mine AS SELECT zeroblob(2 << 20) AS bytes'
    local before
    before=$(size)
    expect 0 on_full_disk 600 modelrepo gc
    err_has 'without being upgraded'
    ((before - $(size) > 8000000))
    sql_is 'SELECT count(*) FROM chunk WHERE content_id = 999' 0
    expect 0 modelrepo fsck
    expect 0 modelrepo verify
}

test_gc_without_any_room_says_so_and_harms_nothing() {
    store_with_garbage
    expect 2 on_full_disk 8 modelrepo gc
    err_has 'for its journal'
    expect 0 modelrepo fsck
}

test_gc_that_is_killed_between_its_steps_goes_on_later() {
    strace -o /dev/null true || skip
    store_with_garbage
    local when
    for when in 2 5 9; do
        expect 137 on_full_disk 1024 \
            strace -o /dev/null -e inject=fsync,fdatasync:signal=KILL:when=$when modelrepo gc
        expect 0 modelrepo fsck
    done
    expect 0 modelrepo gc
    modelrepo export kept -o out.onnx
    cmp out.onnx kept.onnx
}

run_tests
