#!/usr/bin/env bash
# Data sets, and models that carry state from step to step.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

RUN='modelrepo run {model} --target none --inputs {inputs} -o {outputs}'

# sample FILE VALUE: an .npy of one float32[1].
sample() {
    mkmodel constant.onnx "input u: float32[1]; z = Mul(u, 0.0); x = Add(z, $2); return x"
    mkdir -p "$(dirname "$1")"
    modelrepo run constant.onnx --target none -o "$1" >/dev/null
}

# Each holds the number in its name.
samples() {
    for n in 1 2 10 011; do sample "samples/s$n.npz" "$((10#$n)).0"; done
}

# y is the sum of x so far. The cache holds every x.
stateful() {
    mkmodel m.onnx 'input x: float32[1]; input sum_in: float32[1]; input cache_in: float32[past]
        sum_out = Add(sum_in, x); cache_out = Concat(cache_in, x, axis=0); y = ReduceSum(cache_out)
        return y, sum_out, cache_out'
}

test_a_data_set_is_one_case_in_natural_order() {
    samples
    touch samples/.hidden.npy samples/labels.txt
    mkmodel m.onnx 'input x: float32[1]; y = Neg(x); return y'
    expect 0 modelrepo run m.onnx --target none --inputs samples -o outputs/ --json
    json_is '[.samples, .outputs[0].min + 0]' '[4,-11]'
    expect 0 modelrepo import m.onnx --target none
    expect 0 modelrepo record m --inputs samples --outputs outputs --layers
    sql_is 'SELECT name, samples, state FROM cases' 'default|4|'
    expect 0 modelrepo verify --json
    json_is '.cases[0] | [.samples, .outputs[0].elements]' '[4,4]'
    expect 0 modelrepo verify --outputs outputs
    expect 2 modelrepo verify --outputs outputs/sample_0.npz
    err_has 'of 1 run, not of 4'

    mkmodel m.onnx 'input x: float32[1]; low = Min(x, 5.0); y = Neg(low); return y'
    expect 0 modelrepo import m.onnx --target none
    expect 1 modelrepo verify
    out_has 'sample 2 (s10.npz)'
    sql_is 'SELECT wrong_sample FROM results WHERE NOT passed' 2
    expect 0 modelrepo record m
    expect 0 modelrepo verify --json
    json_is '.cases[0].samples' 4
}

test_a_bad_sample_is_named_and_nothing_is_stored() {
    samples
    echo 'not an array' >samples/s5.npy
    mkmodel m.onnx 'input x: float32[1]; y = Neg(x); return y'
    expect 0 modelrepo import m.onnx --target none
    expect 2 modelrepo record m --inputs samples
    err_has 's5.npy'
    sql_is 'SELECT count(*) FROM recording' 0
    expect 2 modelrepo verify m.onnx --inputs samples --runner "$RUN"
    err_has 's5.npy'
    expect 2 modelrepo run m --inputs samples --steps 9
    expect 2 modelrepo run m --inputs samples -o samples/s1.npz
}

test_a_folder_of_numbered_inputs_is_still_one_run() {
    sample folder/input_0.npy 5.0
    sample folder/input_1.npy 3.0
    mkmodel two.onnx 'input a: float32[1]; input b: float32[1]; y = Sub(a, b); return y'
    expect 0 modelrepo run two.onnx --target none --inputs folder --json
    json_is '[.samples, .outputs[0].min + 0]' '[null,2]'
    mkmodel one.onnx 'input a: float32[1]; y = Neg(a); return y'
    expect 0 modelrepo run one.onnx --target none --inputs folder --json
    json_is '[.samples, .outputs[0].min + 0]' '[2,-3]'
}

test_what_a_folder_holds_beside_its_samples_is_not_run_and_not_hidden() {
    mkmodel m.onnx 'input x: float32[1]; y = Neg(x); return y'
    sample pairs/input_0.npy 5.0
    sample pairs/input_1.npy 3.0
    sample pairs/output_0.npy -5.0
    sample pairs/output_1.npy -3.0
    expect 0 modelrepo verify m.onnx --inputs pairs --outputs pairs --json
    json_is '.cases[0].samples' 2

    rm pairs/*put_1.npy
    sample pairs/cat.npy 1.0
    expect 0 modelrepo run m.onnx --target none --inputs pairs
    err_has 'pairs/cat.npy is left out'
    sample classes/cats/1.npy 1.0
    expect 2 modelrepo run m.onnx --target none --inputs classes
    err_has 'classes/cats is left out'
    cp pairs/cat.npy classes/CAT.NPY
    expect 0 modelrepo run m.onnx --target none --inputs classes
    err_has 'classes/cats is left out'
}

test_state_is_carried_and_a_cache_grows() {
    samples
    stateful
    local run=(modelrepo run m.onnx --target none --json)
    expect 0 "${run[@]}" --inputs samples --state '*_out=*_in'
    json_is '[.outputs[] | [.max + 0, .shape[0]]]' '[[24,1],[24,1],[11,4]]'
    expect 0 "${run[@]}" --inputs samples/s2.npz --steps 5 --state sum_out=sum_in \
        --state cache_out=cache_in
    json_is '[.outputs[] | [.max + 0, .shape[0]]]' '[[10,1],[10,1],[2,5]]'
    expect 0 "${run[@]}" --dim past=2 --steps 3 --state '*_out=*_in'
    json_is '.outputs[2].shape' '[5]'
    expect 2 "${run[@]}" --state '*_out=*_in'
    expect 2 "${run[@]}" --steps 2 --state sum_out
    expect 2 "${run[@]}" --steps 2 --state 'nope=sum_in'
    err_has "no output 'nope'"
}

# Its third run gets the first one's sum in place of the one that it is given.
forgetful_runner() {
    cat >forgetful <<'SH'
#!/bin/bash
echo >>calls
model=$1
[[ $(wc -l <calls) == 3 ]] && model=forgets.onnx
exec modelrepo run "$model" --target none --inputs "$2" -o "$3"
SH
    chmod +x forgetful
    mkmodel forgets.onnx 'input x: float32[1]; input sum_in: float32[1]
        input cache_in: float32[past]; sum_out = Abs(x); cache_out = Concat(cache_in, x, axis=0)
        y = ReduceSum(cache_out); return y, sum_out, cache_out'
}

test_a_runner_that_drops_its_state_once_is_caught_at_that_step() {
    samples
    stateful
    forgetful_runner
    local forgetful='./forgetful {model} {inputs} {outputs}'
    expect 0 modelrepo verify m.onnx --inputs samples --state '*_out=*_in' --runner "$RUN"
    out_has '4 steps'
    expect 1 modelrepo verify m.onnx --inputs samples --state '*_out=*_in' --runner "$forgetful"
    out_has 'step 2 (s10.npz)'
    out_has 'lost or changed its state'

    rm calls
    expect 0 modelrepo import m.onnx --target none
    expect 0 modelrepo record m --inputs samples --state '*_out=*_in'
    expect 1 modelrepo verify --runner "$forgetful" --json
    json_is '.cases[0].wrong_sample' 2
    expect 0 modelrepo verify m --state '*_out=*_in' --steps 4
    expect 2 modelrepo verify m --state sum_out=sum_in
    expect 2 modelrepo verify m --steps 1
    err_has 'recorded with another --state or --steps'
}

# Each step is within the tolerance, given the reference's state.
test_each_side_carries_its_own_state_so_drift_adds_up() {
    sample x.npz 0.0
    mkmodel m.onnx 'input x: float32[1]; input s: float32[1]; t = Add(s, x); return t'
    expect 0 modelrepo import m.onnx --target none
    expect 0 modelrepo record m --inputs x.npz --state t=s --steps 10 --atol 0.035
    mkmodel m.onnx 'input x: float32[1]; input s: float32[1]; u = Add(s, x); t = Add(u, 0.01)
        return t'
    expect 0 modelrepo import m.onnx --target none
    expect 1 modelrepo verify
    out_has 'step 3'
}

test_cases_with_samples_state_and_a_measured_tolerance_travel_whole() {
    samples
    stateful
    expect 0 modelrepo import m.onnx --target none --db ours.db
    expect 0 modelrepo record m --inputs samples --state '*_out=*_in' --db ours.db
    expect 0 modelrepo case set m default --tolerance measured --precision float16 --db ours.db
    expect 0 modelrepo push remote --db ours.db
    expect 0 modelrepo pull remote
    sql_is 'SELECT samples, state ->> "cache_out", tolerance, precision FROM cases ORDER BY 3' \
        $'4|cache_in|fixed|\n4|cache_in|measured|float16'
    expect 0 modelrepo verify --runner "$RUN"
    sql_is 'SELECT verdict, noise_ratio FROM results' 'identical|0.0'
    expect 0 modelrepo case export m default -o steps/
    expect 0 modelrepo verify m.onnx --inputs steps --outputs steps --state '*_out=*_in'
    out_has '4 steps'
}

test_silero_vad_passes_for_100_chunks_in_onnx_runtime() {
    needs_peers
    needs_samples
    local vad=$SAMPLES/onnx/silero_vad
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo verify "$vad/model.onnx" --runtime onnxruntime \
        --inputs "$vad/inputs.npz" --state stateN=state --steps 100
    out_has '100 steps'
}

# Its Sigmoid errs by 1e-7 however small the result, which is all that silence gives a detector.
test_onnx_runtime_passes_far_in_the_tail_of_a_sigmoid() {
    needs_peers
    samples
    mkmodel m.onnx 'input x: float32[1]; a = Sub(-1.5, x); y = Sigmoid(a); return y'
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo verify m.onnx --runtime onnxruntime --inputs samples
}

run_tests
