#!/usr/bin/env bash
# run, record and verify, as a user meets them.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# add NAME [FACTOR]: imports a model without hazards whose second node multiplies by FACTOR.
add() {
    mkmodel "$1.onnx" "input x: float32[N,4]; a = Softmax(x); b = Mul(a, ${2:-2.0});
        y = Neg(b); return y"
    expect 0 modelrepo import "$1.onnx"
}

test_run_takes_a_file_without_a_store_and_is_seeded() {
    mkmodel m.onnx 'input x: float32[N,4]; y = Softmax(x); return y'
    expect 0 modelrepo run m.onnx -o first.npy --save-inputs x.npz
    err_has '--dim N=N'
    out_has 'y  float32[1,4]'
    expect 0 modelrepo run m.onnx --inputs x.npz -o again.npy
    cmp first.npy again.npy
    expect 0 modelrepo run m.onnx --seed 1 -o other.npy
    expect 1 cmp -s first.npy other.npy
    expect 0 modelrepo run m.onnx --dim N=3 --json
    json_is '.outputs[0].shape' '[3,4]'
    [[ ! -e models.db ]]
}

test_run_gives_an_inner_tensor() {
    mkmodel m.onnx 'input x: float32[2]; a = Abs(x); b = Sign(a); y = Neg(b); return y'
    expect 0 modelrepo run m.onnx --target none --tensor b --tensor y --json
    json_is '[.outputs[] | [.name, .max + 0]]' '[["y",-1],["b",1]]'
    expect 0 modelrepo run m.onnx --target none --tensor b -o b.npy
    expect 0 modelrepo run m.onnx --target none --inputs b.npy --tensor x
    out_has 'x  float32[2]  1 1'
    expect 2 modelrepo run m.onnx --tensor nope
    err_has "no tensor 'nope'"
}

test_hazards_are_refused_until_a_way_on_is_chosen() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 1 modelrepo record two_branch
    err_has '--unverified'
    expect 0 modelrepo record two_branch --unverified
    expect 1 modelrepo verify --json
    json_is '[.passed, .failed]' '[0,1]'
    err_has 'stale-read'
    expect 0 modelrepo verify --unverified --exact
    expect 0 modelrepo verify --target none --exact
    expect 1 modelrepo verify --emulate
    sql_is 'SELECT runner, passed FROM results' $'engine|1\nengine|1\nemulator:inplace|0'
}

test_bench_and_profile() {
    expect 0 modelrepo run "$EXAMPLE" --target none --bench 3 --profile --threads 1 --json
    json_is '0 < .min_ms and .min_ms <= .median_ms' true
    json_is '[.profile[] | select(.op == "Conv" and .gflops > 0)] | length' 3
}

test_time_and_memory_can_be_limited() {
    mkmodel loop.onnx 'input x: float32[2]; y = Loop(4000000000000, _, x, body={
        input i: int64[]; input go: bool[]; input s: float32[2]; r = Neg(s); return go, r });
        return y'
    mkmodel big.onnx 'input x: float32[1]; y = Expand(x, [1000000]); return y'
    local mode
    for mode in --unverified --emulate; do
        expect 2 modelrepo run loop.onnx --timeout 0.05 $mode
        err_has '0.05'
        expect 2 modelrepo run big.onnx --max-memory 1M $mode
        err_has 'memory'
        expect 0 modelrepo run big.onnx --max-memory 64MiB $mode
    done
    expect 2 modelrepo run big.onnx --max-memory lots
}

test_generated_inputs_are_held_to_the_memory_limit() {
    mkmodel m.onnx 'input x: float32[N]; y = Neg(x); return y'
    expect 0 modelrepo import m.onnx --target none
    local command
    for command in run record; do
        expect 2 modelrepo $command m --dim N=1000000 --max-memory 1M
        err_has "input 'x' is float32[1000000]"
    done

    # Without the option the limit is the machine's, and a finding or a repair goes unproved.
    expect 0 modelrepo import m.onnx --dim N=1000000000000000
    expect 1 modelrepo check m --prove
    err_has 'memory limit'
    expect 0 modelrepo fix m
    expect 2 modelrepo run m
    err_has 'memory limit'
}

test_having_nothing_to_verify_is_no_pass() {
    add m
    expect 2 modelrepo verify
    err_has 'nothing to verify'
    expect 0 modelrepo record m
    add other
    expect 2 modelrepo verify m other
    expect 2 modelrepo verify --case nope
    expect 0 modelrepo verify
    err_has 'other:1 has no cases'
}

test_a_new_version_is_held_to_old_references_until_it_is_recorded() {
    add m
    expect 0 modelrepo record m --seed 5 --dim N=3 --atol 0.001
    add m 3.0
    expect 1 modelrepo verify m
    out_has 'recorded on m:1'
    expect 0 modelrepo verify m --rtol 0.51
    expect 0 modelrepo record m
    expect 0 modelrepo verify m m:1 --json
    json_is '[.cases[].outputs[0] | [.elements, .atol]]' '[[12,0.001],[12,0.001]]'
    sql_is 'SELECT name, version, producer FROM cases' $'default|1|engine\ndefault|2|engine'
}

test_references_outlive_the_version_that_they_were_made_on() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo record two_branch --unverified
    expect 0 modelrepo fix two_branch
    expect 0 modelrepo rm two_branch:1
    expect 0 modelrepo gc
    expect 0 modelrepo verify --exact
}

test_layers_name_the_first_tensor_that_diverges() {
    add m
    expect 0 modelrepo record m --layers
    add m 2.1
    expect 1 modelrepo verify
    out_has 'first diverging tensor: b, made by b (Mul, step 1)'
    expect 1 modelrepo verify --emulate --json
    json_is '.cases[0].first_divergence.name' b

    # A file of outputs alone cannot show where they began to differ.
    expect 0 modelrepo run m -o y.npz
    expect 1 modelrepo verify --outputs y.npz
    out_lacks 'first diverging'
    expect 0 modelrepo run m --tensor a --tensor b -o all.npz
    expect 1 modelrepo verify --outputs all.npz
    out_has 'first diverging tensor: b'
}

test_exact_notices_the_last_bit() {
    add m
    expect 0 modelrepo record m
    add m 2.000001
    expect 0 modelrepo verify
    expect 1 modelrepo verify --exact
    out_has 'in their bits'
}

test_a_lost_output_fails() {
    mkmodel m.onnx 'input x: float32[4]; y = Softmax(x); z = LogSoftmax(x); return y, z'
    expect 0 modelrepo import m.onnx --record
    mkmodel m.onnx 'input x: float32[4]; y = Softmax(x); return y'
    expect 0 modelrepo run m.onnx -o y.npz
    expect 1 modelrepo verify --outputs y.npz
    out_has 'output z: missing'
    expect 2 modelrepo record m --outputs y.npz
    err_has "missing output 'z'"
    expect 0 modelrepo import m.onnx
    expect 1 modelrepo verify
    out_has 'output z: missing'
}

test_inputs_that_no_longer_fit_fail_and_are_replaced_by_recording() {
    add m
    expect 0 modelrepo record m
    mkmodel m.onnx 'input x: float32[7]; y = Softmax(x); return y'
    expect 0 modelrepo import m.onnx
    expect 1 modelrepo verify
    out_has 'float32[7]'
    expect 0 modelrepo record m
    err_has 'new inputs'
    expect 0 modelrepo verify
}

test_the_engines_outputs_are_recorded_whatever_shape_is_declared() {
    mkmodel m.onnx 'input x: float32[6]; input s: int64[2]; y = Reshape(x, s);
        declare y: float32[2,3]; return y'
    expect 0 modelrepo import m.onnx --record
    expect 0 modelrepo verify --exact
}

test_one_file_may_hold_inputs_and_outputs() {
    add m
    expect 0 modelrepo run m --seed 9 --tensor x -o both.npz
    expect 0 modelrepo record m --case both --outputs both.npz
    expect 0 modelrepo verify --exact
    expect 0 modelrepo record m --case second --inputs both.npz
    equal "$(cat "$ERR")" ''
    expect 2 modelrepo verify --outputs both.npz
    err_has '--case'
}

test_a_read_only_store_can_be_verified() {
    add m
    expect 0 modelrepo record m
    chmod a-w models.db .
    local as_user=(env)
    ((EUID != 0)) || as_user=(setpriv --bounding-set=-all --inh-caps=-all)
    "${as_user[@]}" test ! -w models.db || skip
    expect 0 "${as_user[@]}" modelrepo verify
    err_has 'read-only'
    expect 2 "${as_user[@]}" modelrepo record m
}

test_another_numerics_version_is_mentioned() {
    add m
    expect 0 modelrepo record m
    sqlite3 models.db 'UPDATE recording SET numerics = 999'
    expect 0 modelrepo verify
    err_has 'numerics version 999'
}

test_a_model_that_cannot_run_does_not_stop_the_others() {
    add m
    expect 0 modelrepo run m -o y.npz --save-inputs x.npz
    mkmodel a.onnx 'input x: float32[1,4]; y = com.example.Odd(x); declare y: float32[1,4]; return y'
    expect 0 modelrepo import a.onnx
    expect 2 modelrepo record
    err_has 'Odd'
    expect 0 modelrepo record a --inputs x.npz --outputs y.npz
    expect 2 modelrepo verify --json
    json_is '[.cases[].passed]' '[false,true]'
    err_has 'Odd'
}

run_tests
