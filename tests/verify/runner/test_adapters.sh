#!/usr/bin/env bash
# Each adapter with its real runtime.
source "$(dirname "$0")/../../support/lib.sh"

ONNX_RUNTIMES=(onnxruntime openvino opencv mnn tract ncnn)

with_runtimes() {
    needs_peers
    export MODELREPO_PYTHON=$PYTHON
}

test_every_runtime_is_listed_with_its_pinned_version() {
    with_runtimes
    expect 0 modelrepo runtimes --json
    while read -r version; do
        has "$ROOT/tests/peers/requirements.txt" "==$version"
    done < <(jq -r '.runtimes[] | select(.name != "executorch").version' "$OUT")
}

# Names are out of order and odd, one input has rank 3, and the two cases differ in size.
test_onnx_runtimes_get_each_tensor_to_its_place() {
    with_runtimes
    modelrepo import "$EXAMPLE" --target none --record
    mkmodel pair.onnx 'input z: float32[n,4,3]; input a: float32[n,4,3]
        file = Sub(z, a); arr_0 = Tanh(a); return file, arr_0'
    modelrepo import pair.onnx --target none
    modelrepo record pair --case one --dim n=1
    modelrepo record pair --case two --dim n=2
    for runtime in "${ONNX_RUNTIMES[@]}"; do
        expect 0 modelrepo verify --runtime "$runtime" --atol 1e-2
        out_has '3 passed'
    done
    sql_is 'SELECT count(DISTINCT runner) FROM results' "${#ONNX_RUNTIMES[@]}"
}

test_a_sequence_that_cannot_travel_is_not_called_wrong() {
    with_runtimes
    mkmodel m.onnx 'input x: float32[4,2]; y = SplitToSequence(x); return y'
    expect 2 modelrepo verify m.onnx --runtime onnxruntime
    err_has "output 'y' is a sequence"
}

test_a_refused_model_fails_with_the_runtimes_words_and_the_next_one_runs() {
    with_runtimes
    mkmodel a.onnx 'input x: float32[1,8,1]; y = DFT(x); return y'
    modelrepo import a.onnx "$EXAMPLE" --target none --record
    for runtime in mnn ncnn; do
        expect 1 modelrepo verify --runtime "$runtime" --atol 1e-2
        out_has '1 passed, 1 failed'
        out_has DFT
    done
}

test_options_reach_the_runtime_or_are_refused() {
    with_runtimes
    modelrepo import "$EXAMPLE" --target none --record
    expect 1 modelrepo verify --runtime onnxruntime --runtime-option session.load_model_format=ORT
    expect 1 modelrepo verify --runtime openvino --runtime-option NO_SUCH_PROPERTY=1
    out_has NO_SUCH_PROPERTY
    expect 2 modelrepo verify --runtime tract --runtime-option a=b
    err_has 'takes no --runtime-option'
}

test_a_failure_leads_to_the_runtimes_own_target() {
    with_runtimes
    cp "$ROOT/examples/tied.onnx" m.onnx
    expect 1 modelrepo verify m.onnx --runtime openvino
    out_has "$(grep -o 'encode (Conv) is right alone.*' "$ROOT/README.md")"
    out_has 'which fix can repair: modelrepo check m.onnx --target openvino'
    expect 1 modelrepo check m.onnx --target openvino
}

test_litert_shows_the_hazard_and_its_repair() {
    with_runtimes
    modelrepo import "$ROOT/tests/data/tflite/view_chain_i32.tflite" --name chain --fix --record
    for runtime in litert litert-reference; do
        expect 1 modelrepo verify chain:1 --runtime "$runtime"
        out_has 'elements'
        expect 0 modelrepo verify chain:2 --runtime "$runtime"
    done
}

run_tests
