#!/usr/bin/env bash
# No command writes over the store, whichever of its outputs leads there.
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
    refused t.evidence/x/model.onnx target probe --runner false --name t -o t.json
}

test_a_store_is_not_removed_as_an_earlier_output() {
    modelrepo import "$EXAMPLE" --name m --fix --db output_1.pb
    expect 2 modelrepo run m -o . --db output_1.pb
    expect 0 modelrepo fsck --db output_1.pb
}

# Export may replace the data files of the model that it replaces.
test_a_store_is_not_replaced_as_external_data() {
    # An ONNX model whose output is the initializer w, one float that is kept in w.bin.
    printf '\x08\x08\x3a\x23\x2a\x1c\x08\x01\x10\x01\x42\x01w\x6a\x11\x0a\x08location' >m.onnx
    printf '\x12\x05w.bin\x70\x01\x62\x03\x0a\x01w\x42\x02\x10\x0d' >>m.onnx
    printf 1234 >w.bin
    mkdir out
    cp m.onnx out
    modelrepo import m.onnx --db out/w.bin
    expect 2 modelrepo export m -o out/m.onnx --db out/w.bin
    err_has 'w.bin is the store itself'
    expect 0 modelrepo fsck --db out/w.bin
}

test_outputs_may_go_into_the_folder_of_the_store() {
    modelrepo import "$EXAMPLE" --name m --fix
    expect 0 modelrepo run m -o . --save-inputs .
    [[ -s output_0.pb && -s input_0.pb ]]
}

run_tests
