#!/usr/bin/env bash
# A pull names what is damaged on a remote, takes all the rest, and exits with 2.
source "$(dirname "$0")/../../support/lib.sh"

REMOTE=bucket/team # where s3_mock.py keeps s3://models/team

# add NAME ROWS: a version whose weight no other has.
add() {
    mkmodel m.onnx "input x: float32[2,$2]; const w$2: float32[$2,64]; y = MatMul(x, w$2); return y"
    modelrepo import m.onnx --name "$1" >/dev/null
}

files() { find $REMOTE -type f | sort; }
held() { sqlite3 b.db "SELECT group_concat(model || ':' || version, ' ') FROM (SELECT * FROM versions ORDER BY 1, 2)"; }

# Pushes m:1, m:2 and z:1 in turn, and lists the entry and objects of m:1 in $FIRST.
prepare() {
    add m 64 && modelrepo push $REMOTE
    mapfile -t FIRST < <(files | grep -v json)
    add m 65 && modelrepo push $REMOTE
    add z 66 && modelrepo record z && modelrepo push $REMOTE
}

lost() { rm "$1"; }
flipped() { printf '\xfe' | dd of="$1" conv=notrunc status=none; }
shortened() { truncate -s -1 "$1"; }
emptied() { truncate -s 0 "$1"; }
lengthened() { echo >>"$1"; }
made_a_folder() { rm "$1" && mkdir "$1"; }

from_folder() { modelrepo pull $REMOTE --db b.db --json; }
# shellcheck disable=SC2016 # only the inner shell knows the port
from_web() { serve . ok bash -c 'modelrepo pull "$SERVER/$1" --db b.db --json' - $REMOTE; }
mock() { "$PYTHON" "$ROOT/tests/repo/remote/s3_mock.py" "$@"; }
from_s3() { mock -- modelrepo pull s3://models/team --db b.db --json; }
from_public_s3() { mock --public -- env -u AWS_ACCESS_KEY_ID modelrepo pull s3://models/team --db b.db --json; }

# survives PULL FILE DAMAGE...
survives() {
    local pull=$1 file=$2 damage
    shift 2
    cp "$file" sound
    for damage; do
        rm -f b.db
        "$damage" "$file"
        expect 2 "$pull"
        json_is "[.damage[] | contains(\"${file#"$REMOTE/"}\")]" '[true]'
        equal "$(held)" 'm:2 z:1'
        rm -rf "$file" && cp sound "$file"
    done
}

test_each_file_of_a_version_is_named_and_can_follow_once_mended() {
    prepare
    for file in "${FIRST[@]}"; do survives from_folder "$file" lost flipped; done
    expect 0 modelrepo verify z --db b.db
    expect 0 from_folder
    json_is '[.damage, .forks, .collisions]' '[[],[],[]]'
    equal "$(held)" 'm:1 m:2 z:1'
    equal "$(sqlite3 b.db "SELECT version FROM versions WHERE model = 'm' AND latest")" 2
    expect 0 modelrepo fsck --db b.db
}

test_every_kind_of_damage_in_a_folder_and_on_the_web() {
    prepare
    for file in "${FIRST[@]:0:2}"; do
        survives from_folder "$file" shortened emptied lengthened made_a_folder
        survives from_web "$file" lost flipped shortened emptied lengthened
    done
}

test_every_kind_of_damage_on_s3() {
    needs_peers
    prepare
    for file in "${FIRST[@]:0:2}"; do
        survives from_s3 "$file" lost flipped shortened lengthened
        survives from_public_s3 "$file" lost
    done
    expect 2 mock --broken "${FIRST[1]#bucket/}" -- modelrepo pull s3://models/team --db c.db
    out_has "m:1: ${FIRST[1]#"$REMOTE/"}: the server answered HTTP 500"
    out_has '2 versions'
}

test_a_lost_part_of_a_large_object_is_named() {
    add z 66 && add m 40000 && modelrepo push $REMOTE
    rm $REMOTE/objects/*.1
    expect 2 modelrepo pull $REMOTE --db b.db
    out_has '.1 is missing'
    equal "$(held)" z:1
    modelrepo push $REMOTE
    expect 0 from_folder
}

test_a_damaged_case_leaves_its_version() {
    add m 64 && modelrepo push $REMOTE
    files >before
    modelrepo record m && modelrepo push $REMOTE
    lost "$(files | grep -vxFf before | tail -n 1)"
    expect 2 modelrepo pull $REMOTE --db b.db
    out_has "case 'default' of m:1: objects/"
    equal "$(held) $(sqlite3 b.db 'SELECT count(*) FROM cases')" 'm:1 0'
}

test_a_push_does_not_hide_a_lost_entry_and_its_advice_mends_it() {
    prepare
    lost "${FIRST[0]}"
    modelrepo import "$EXAMPLE" --db other.db
    expect 2 modelrepo push $REMOTE --db other.db
    expect 2 modelrepo pull $REMOTE m:1 z --db b.db
    out_has "${FIRST[0]#"$REMOTE/"} is missing"
    err_has 'delete modelrepo.json and push'
    equal "$(held)" z:1
    # The same records make the same entry again.
    expect 0 modelrepo push $REMOTE
    expect 0 from_web

    rm $REMOTE/entries/*
    expect 2 modelrepo push $REMOTE
    rm $REMOTE/modelrepo.json b.db
    expect 0 modelrepo push $REMOTE
    expect 0 from_web
    equal "$(held)" 'm:1 m:2 z:1'
}

test_a_damaged_index_is_named_and_a_listing_stands_in() {
    prepare
    for index in '{"format": 1, "entr' '' '{"format": 1, "entries": []}' '{"format": 1, "entries": {"x": 1}}'; do
        rm -f b.db
        printf %s "$index" >$REMOTE/modelrepo.json
        expect 2 from_web
        expect 2 from_folder
        json_is '.damage[0] | startswith("modelrepo.json is damaged")' true
        equal "$(held)" 'm:1 m:2 z:1'
    done
    expect 2 modelrepo push $REMOTE
    err_has 'delete it'
}

test_a_record_that_is_wrong_is_left_out_alone() {
    add m 64 && modelrepo record m && modelrepo tag m@live m && modelrepo push $REMOTE
    mv $REMOTE/entries/* sound && rm $REMOTE/modelrepo.json
    local edit want
    while read -r want edit; do
        jq "$edit" sound >edited
        cp edited "$REMOTE/entries/$(sha256sum <edited | cut -c1-64)"
        expect 2 from_folder
        json_is '[.versions, .cases, .tags]' "$want"
        rm -f $REMOTE/entries/* b.db
    done <<'EDITS'
[1,1,0] .records[2].time = "yesterday"
[1,1,0] .records[2].time = "2026-13-45T00:00:00.000Z"
[1,1,0] .records[2].name = "a:b"
[1,0,1] .records[1].name = "other"
[1,0,1] .records[1].time = "2020-01-01T00:00:00.000Z"
[1,0,1] .records[1].parcel = "x"
[1,0,1] .records[1] += (.records[0] | {parcel, parcel_bytes})
[1,0,1] .records[1].version = "7:" + .records[1].value
[1,1,1] .events[0].name = "first"
[1,1,1] .records += [.records[2] + {kind: "target", model: "", version: "", value: "{"}]
[0,0,0] .records[0].parcel_bytes = 1
[0,0,0] .records = {}
EDITS
}

run_tests
