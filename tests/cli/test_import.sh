#!/usr/bin/env bash
# Import says what it did.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

publish() {
    mkdir -p "$1/onnx"
    mkmodel "$1/onnx/model.onnx" "$2"
}

test_a_version_that_looks_like_another_model_is_pointed_out() {
    publish a 'input x: float32[4]; t = Neg(x); y = Exp(t); return y'
    publish a2 'input x: float32[8]; t = Neg(x); u = Abs(t); y = Exp(u); return y'
    publish b 'input x: float32[4]; t = Sqrt(x); y = Tanh(t); return y'
    publish c 'input x: float32[4]; t = Sqrt(x); z = Tanh(t); return z'
    expect 0 modelrepo import a/onnx/model.onnx a2/onnx/model.onnx --json
    err_lacks --name
    json_is '[.imports[] | has("warning")]' '[false,false]'
    expect 0 modelrepo import b/onnx/model.onnx
    err_has 'onnx:3 looks like another model than onnx:2: most of their operators differ'
    err_has --name
    expect 0 modelrepo import c/onnx/model.onnx --json
    json_is '.imports[0] | [.model, .version, (.warning | test("no output.*--name"))]' \
        '["onnx",4,true]'
    expect 0 modelrepo import a/onnx/model.onnx --name onnx
    err_lacks --name
}

test_the_advice_on_an_unlike_version_removes_its_repair_too() {
    publish a 'input x: float32[4]; y = Neg(x); return y'
    publish b 'input v: float32[4]; t = Neg(v); u = Relu(t); z = Add(t, u); return z'
    modelrepo import a/onnx/model.onnx --target none
    expect 0 modelrepo import b/onnx/model.onnx --fix
    bash -c "$(sed -n 's/.*remove this version with: //p' "$ERR")"
    sql_is 'SELECT group_concat(version) FROM versions' 1
}

test_a_failed_recording_says_that_nothing_was_stored_and_names_each_dimension() {
    mkmodel pool.onnx 'input x: float32[batch,1,sequence];
        y = MaxPool(x, kernel_shape=[8]); return y'
    expect 2 modelrepo import pool.onnx --target none --record
    err_has '--dim batch=N --dim sequence=N'
    err_has 'modelrepo: pool.onnx: '
    err_has 'nothing was stored'
    err_lacks pool:1
    [[ ! -e models.db ]]
    expect 0 modelrepo import pool.onnx --target none --record --dim batch=1 --dim sequence=8
}

run_tests
