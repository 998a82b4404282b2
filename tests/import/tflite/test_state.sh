#!/usr/bin/env bash
# State inside a model, and running any signature. files.py says what the counter does.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

DATA=$ROOT/tests/data/tflite
COUNTER=$DATA/counter.tflite
ADD=(--inputs "$DATA/counter.p.npy")
SUBTRACT=(--inputs "$DATA/counter.r.npy" --signature subtract)

make_data_set() {
    mkdir three
    for i in 0 1 2; do cp "$DATA/counter.p.npy" "three/$i.npy"; done
}

record_cases() {
    make_data_set
    expect 0 modelrepo import "$COUNTER"
    expect 0 modelrepo record counter --case a "${ADD[@]}" --steps 4 --layers
    expect 0 modelrepo record counter --case b --inputs three
    expect 0 modelrepo record counter --case c --inputs three --steps 3
    expect 0 modelrepo record counter --case d "${SUBTRACT[@]}" --steps 3
}

test_state_starts_fresh_and_carries_over_steps() {
    expect 0 modelrepo run "$COUNTER" "${ADD[@]}"
    out_has '100 100 100 100'
    expect 0 modelrepo run "$COUNTER" "${ADD[@]}" --steps 4
    out_has '103 106 109 112'
    expect 0 modelrepo run "$COUNTER" "${ADD[@]}" --steps 4 --bench 3 --unverified
    out_has '103 106 109 112'
    make_data_set
    expect 0 modelrepo run "$COUNTER" --inputs three
    out_has '100 100 100 100'
    expect 0 modelrepo run "$COUNTER" --inputs three --steps 3
    out_has '102 104 106 108'
}

# The buffer becomes half itself plus x. Its least element is -2.666706 after PyTorch's first call,
# where x is -1.6090963.
test_a_constant_that_a_node_updates_carries_over_too() {
    needs_samples
    local folder=$SAMPLES/pt2/buffer_write_functional
    expect 0 modelrepo run "$folder/model.pt2" --inputs "$folder/inputs.npz" --steps 3
    out_has 'min -3.08032 '
}

test_any_signature_runs() {
    expect 0 modelrepo run "$COUNTER" "${SUBTRACT[@]}" --steps 3
    out_has '80 60 40 20'
    expect 0 modelrepo run "$COUNTER" "${ADD[@]}" --signature add
    expect 2 modelrepo run "$COUNTER" --signature divide
    err_has "has no signature 'divide', only 'add', 'subtract'"
}

test_a_signature_with_a_hazard_goes_wrong_in_the_emulator() {
    expect 0 modelrepo import "$DATA/second_signature.tflite" --name m --fix
    expect 0 modelrepo record m --signature chain
    expect 0 modelrepo verify m --emulate
    expect 1 modelrepo run m:1 --signature chain
    expect 1 modelrepo verify "$DATA/second_signature.tflite" --signature chain --emulate
}

test_cases_keep_their_steps_and_their_signature() {
    record_cases
    sql_is "SELECT group_concat(name || stepped || coalesce(signature, ''), ' ')
            FROM (SELECT * FROM cases ORDER BY name)" 'a1 b0 c1 d1subtract'
    expect 0 modelrepo verify counter --tolerance measured
    out_has '4 steps'
    out_has '3 samples'
    expect 0 modelrepo verify counter --signature subtract --json
    json_is '[.cases[].name]' '["d"]'
    expect 0 modelrepo verify counter --signature add --json
    json_is '[.cases[].name]' '["a","b","c"]'
    expect 2 modelrepo verify counter --signature multiply
    err_has "signature 'multiply'"
    expect 2 modelrepo record counter --case d
    err_has "case 'd' is of signature 'subtract', not of 'add'"
    expect 0 modelrepo report counter -o page.html
}

test_what_cannot_carry_state_says_so() {
    expect 2 modelrepo run "$COUNTER" --steps 2 --emulate
    err_has 'does not carry the state'
    expect 0 modelrepo run "$COUNTER" -o first.npz
    expect 2 modelrepo verify "$COUNTER" --steps 2 --runner 'cp first.npz {outputs}'
    err_has 'only a runner with --resident'
}

test_a_variable_tensor_with_another_use_is_neither_checked_nor_run() {
    local real='type: FLOAT32 shape { dim: [1, 1] }' one='filler { tag: "constant" arg: "1" }'
    cat >m.recipe <<END
operand { name: "x" $real } operand { name: "y" $real } operand { name: "old" $real }
operand { name: "z" $real } operand { name: "h" $real is_variable: true }
operand { name: "w" $real $one } operand { name: "b" type: FLOAT32 shape { dim: 1 } $one }
operation { type: "Concatenation" input: "h" output: "old" }
operation { type: "RNN" input: ["x", "w", "w", "b", "h"] output: "y" }
operation { type: "Sub" input: ["y", "old"] output: "z" }
input: "x" output: "z"
END
    expect 0 modelrepo import m.recipe
    expect 0 modelrepo optimize m
    sql_is "SELECT count(*) FROM nodes WHERE latest" 3
    expect 0 modelrepo check m
    out_has "not checked: what is written to variable tensors that have several uses, such as 'h'"
    expect 2 modelrepo run m
    err_has 'state that is also used in other ways'
}

test_recurrent_weights_with_a_scale_for_each_row_are_refused() {
    local real='type: FLOAT32 shape { dim: [1, 2] }' one='filler { tag: "constant" arg: "1" }'
    local quant
    for quant in '0 scale: 0.5 zero_point: 0' '2 scale: [0.5, 0.25] zero_point: [0, 0]'; do
        cat >m.recipe <<END
operand { name: "x" $real } operand { name: "y" $real } operand { name: "h" $real is_variable: true }
operand { name: "w" type: INT8 shape { dim: [2, 2] } $one quant { ${quant#* } } }
operand { name: "b" type: FLOAT32 shape { dim: 2 } $one }
operation { type: "RNN" input: ["x", "w", "w", "b", "h"] output: "y" }
input: "x" output: "y"
END
        expect "${quant%% *}" modelrepo run m.recipe
    done
    err_has 'weights with several scales'
}

test_litert_carries_state_alike() {
    needs_peers
    local -x MODELREPO_PYTHON=$PYTHON
    record_cases
    expect 0 modelrepo verify counter --runtime litert --exact --jobs 2
}

test_published_models_carry_state_as_in_litert() {
    needs_peers
    needs_samples
    local -x MODELREPO_PYTHON=$PYTHON
    expect 0 modelrepo verify "$SAMPLES"/published/{mww_okay_nabu,tflm_dtln_int8}/model.tflite \
        --runtime litert-reference --steps 9 --exact
    expect 0 modelrepo verify "$SAMPLES/published/lyra_quantizer/model.tflite" \
        --runtime litert-reference --signature encode
}

run_tests
