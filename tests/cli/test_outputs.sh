#!/usr/bin/env bash
# No command writes over the store, an input or a model, whichever of its outputs leads there.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# refused LINK COMMAND...: makes LINK a link to the store, which the command must not write.
refused() {
    mkdir -p "$(dirname "$1")"
    ln -s "$PWD/models.db" "$1"
    expect 2 modelrepo "${@:2}"
    err_has "$1 is the store itself"
    cmp models.db before.db
    rm "$1"
}

test_every_output_is_guarded() {
    modelrepo import "$EXAMPLE" --name m --fix --record
    cp models.db before.db
    refused o check m --sarif o
    refused o verify m --junit o
    refused o export m -o o
    refused o plan m -o o
    refused o report -o o
    refused o.npz run m -o o.npz
    refused o.npz run "$EXAMPLE" --unverified -o o.npz
    refused o.npz run m --save-inputs o.npz
    refused d/output_0.pb run m -o d
    refused d/input_0.pb run m --save-inputs d
    refused d/model.onnx reduce m --runner false -o d
    refused d/test_data_set_0/input_0.pb reduce m --runner false -o d
    refused t.json target probe --runner false --name t -o t.json
    refused d/target.json hunt --runner false -o d
    refused t.evidence/x/model.onnx target probe --runner false --name t -o t.json
}

test_a_store_is_not_removed_as_an_earlier_output() {
    modelrepo import "$EXAMPLE" --name m --fix --db output_1.pb
    expect 2 modelrepo run m -o . --db output_1.pb
    expect 0 modelrepo fsck --db output_1.pb
}

# An ONNX model whose output is the initializer w, one float that is kept in w.bin.
external_model() {
    printf '\x08\x08\x3a\x23\x2a\x1c\x08\x01\x10\x01\x42\x01w\x6a\x11\x0a\x08location' >m.onnx
    printf '\x12\x05w.bin\x70\x01\x62\x03\x0a\x01w\x42\x02\x10\x0d' >>m.onnx
    printf 1234 >w.bin
}

# Export may replace the data files of the model that it replaces.
test_a_store_is_not_replaced_as_external_data() {
    external_model
    mkdir out
    cp m.onnx out
    modelrepo import m.onnx --db out/w.bin
    expect 2 modelrepo export m -o out/m.onnx --db out/w.bin
    err_has 'w.bin is the store itself'
    expect 0 modelrepo fsck --db out/w.bin
}

test_a_model_behind_a_link_is_not_parted_from_its_data() {
    external_model
    modelrepo import m.onnx
    mkdir real links
    cp m.onnx real
    printf 5678 >real/w.bin
    ln -s ../real/m.onnx links/m.onnx
    expect 2 modelrepo export m -o links/m.onnx
    err_has 'is a link into another folder'
    equal "$(ls -A links)" m.onnx
    cp w.bin links
    expect 2 modelrepo export m -o links/m.onnx
}

test_exports_to_one_path_take_turns() {
    external_model
    modelrepo import m.onnx
    local job jobs
    for _ in {1..25}; do
        rm -rf out && mkdir out
        jobs=()
        for _ in 1 2 3 4; do
            modelrepo export m -o out/m.onnx >/dev/null &
            jobs+=($!)
        done
        for job in "${jobs[@]}"; do wait "$job"; done
        equal "$(ls -A out)" $'m.onnx\nw.bin'
    done
}

test_outputs_may_go_into_the_folder_of_the_store() {
    modelrepo import "$EXAMPLE" --name m --fix
    expect 0 modelrepo run m -o . --save-inputs .
    [[ -s output_0.pb && -s input_0.pb ]]
}

# kept FILE WHY COMMAND...: the command is refused, and FILE keeps its bytes.
kept() {
    cp "$1" ../copy
    expect 2 modelrepo "${@:3}"
    err_has "$2"
    cmp "$1" ../copy
}

test_an_input_is_no_output_by_any_path_or_link() {
    local out why='is also an input'
    cp "$EXAMPLE" m.onnx
    modelrepo import m.onnx --fix --record
    modelrepo target show inplace --json >t.json
    modelrepo plan m -o plan.csv
    modelrepo run m --save-inputs x.npz -o y.npz
    echo 'SELECT 1 WHERE 0' >rule.sql
    echo 'exit 1' >runner.sh
    mkdir d
    ln -s ../x.npz d/soft.npz
    ln x.npz hard.npz
    for out in x.npz d/../x.npz "$PWD/x.npz" d/soft.npz hard.npz; do
        kept x.npz "$why" run m --inputs x.npz -o "$out"
    done
    kept m.onnx "$why" report m.onnx -o m.onnx
    kept m.onnx "$why" plan m.onnx -o m.onnx
    kept t.json "$why" plan m --target t.json -o t.json
    kept t.json "$why" report --target t.json -o t.json
    kept t.json "$why" check m --target t.json --sarif t.json
    kept t.json "$why" verify m --target t.json --junit t.json
    kept plan.csv "$why" check m --plan plan.csv --sarif plan.csv
    kept rule.sql "$why" check m --rule rule.sql --sarif rule.sql
    kept y.npz "$why" verify m --outputs y.npz --junit y.npz
    kept runner.sh "$why" verify m --runner 'sh runner.sh' --junit runner.sh
    kept runner.sh "$why" target probe --runner "sh 'runner.sh'" --name t -o runner.sh

    modelrepo run m --save-inputs d
    kept d/input_0.pb "$why" run m --inputs d --save-inputs d
    expect 0 modelrepo run m --inputs d -o d
}

test_a_report_does_not_replace_a_model_or_another_store() {
    local model
    modelrepo import "$EXAMPLE" --name m --fix --record
    cp "$EXAMPLE" a.onnx
    cp "$EXAMPLE" bare
    cp "$ROOT/tests/data/tflite/view_chain_i32.tflite" lite.bin
    for model in a.onnx bare lite.bin; do
        kept $model "$model is a model" check --sarif $model "$EXAMPLE"
        kept $model "$model is a model" report -o $model
        kept $model "$model is a model" plan m -o $model
        kept $model "$model is a model" verify --junit $model
        kept $model "$model is a model" target probe --runner false --name t -o $model
    done
    cp a.onnx frozen.pb
    kept frozen.pb 'is a model' run m --save-inputs frozen.pb
    cp models.db other.db
    kept other.db 'is a database' export m -o other.db

    external_model
    kept w.bin 'external data of m.onnx' report m.onnx -o w.bin
    kept w.bin 'external data of ./m.onnx' report -o w.bin
    kept w.bin 'external data of ./m.onnx' export m -o w.bin
}

test_outputs_that_do_not_exist_yet_are_told_apart() {
    modelrepo import "$EXAMPLE" --name m --fix
    ln -s a.npz link.npz
    expect 2 modelrepo run m -o a.npz --save-inputs ./a.npz
    err_has 'another output'
    expect 2 modelrepo run m -o a.npz --save-inputs link.npz
    expect 2 modelrepo run m -o d/ --save-inputs d/output_0.pb
    expect 2 modelrepo report -o models.db-journal
    err_has "the store's journal"
    [[ ! -e a.npz && ! -e d && ! -e models.db-journal ]]
}

test_an_earlier_output_is_replaced() {
    modelrepo import "$EXAMPLE" --name m --fix --record
    for _ in 1 2; do
        modelrepo run m -o y.npz --save-inputs x.pb
        modelrepo run m -o d/ --save-inputs d/
        modelrepo check m --sarif s.json
        modelrepo verify --junit j.xml
        modelrepo plan m -o p.csv
        modelrepo export m -o m.onnx
        modelrepo report -o /dev/null
    done
}

test_an_output_to_a_stream_that_appends_keeps_what_is_there() {
    modelrepo import "$EXAMPLE" --name m --fix
    echo earlier >log
    {
        modelrepo plan m -o /dev/stdout
        modelrepo plan m -o /dev/stderr 2>&1
    } >>log
    equal "$(head -n 1 log)" earlier
    equal "$(grep -c '^tensor,offset,size' log)" 2
}

run_tests
