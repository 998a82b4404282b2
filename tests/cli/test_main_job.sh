#!/usr/bin/env bash
# The main job from end to end: on the example, and on real models under $SAMPLES.
# shellcheck source=../support/lib.sh
source "$(dirname "$0")/../support/lib.sh"

# The example's input, and its output as the SADL library computes it without the bug.
INPUT=$ROOT/tests/data/two_branch/input.npy
OUTPUT=$ROOT/tests/data/two_branch/output.npy

test_the_example_has_one_stale_read_caused_by_its_prelu() {
    expect 0 modelrepo import "$EXAMPLE"
    sql_is 'SELECT kind, op FROM hazards' 'stale-read|PRelu'
    expect 1 modelrepo check two_branch
    expect 1 modelrepo run two_branch
    err_has 'stale-read'
    err_has 'modelrepo fix'
}

test_emulation_is_wrong_until_one_copy_is_added() {
    expect 0 modelrepo import "$EXAMPLE"
    expect 0 modelrepo record two_branch --inputs "$INPUT" --outputs "$OUTPUT"
    expect 0 modelrepo run two_branch --emulate --inputs "$INPUT" -o damaged.npy
    expect 1 modelrepo verify two_branch --outputs damaged.npy --json
    json_is '.cases[0].outputs[0] | .differing > 0.99 * .elements' true

    expect 0 modelrepo fix two_branch --json
    json_is '[.version, .copies]' '[2,1]'
    expect 0 modelrepo run two_branch --emulate --inputs "$INPUT" -o repaired.npy
    expect 0 modelrepo verify two_branch --outputs repaired.npy
    expect 0 modelrepo run two_branch --inputs "$INPUT" -o plain.npy
    cmp plain.npy repaired.npy
}

test_references_pass_and_then_catch_one_weight_changed_by_one_percent() {
    expect 0 modelrepo import "$EXAMPLE" --fix
    expect 0 modelrepo record two_branch
    expect 0 modelrepo verify
    out_has '1 passed, 0 failed'

    scale_weight "$EXAMPLE" changed.onnx 1.01
    expect 0 modelrepo import changed.onnx --name two_branch --fix
    expect 1 modelrepo verify
    out_has '0 passed, 1 failed'
    out_has 'rtol 0.0001'
    out_has 'worst at ['
}

# matches_stored MODEL INPUTS OUTPUTS: within 1e-4 of the largest value of the outputs.
matches_stored() {
    expect 0 modelrepo import "$1" --name m --fix
    expect 0 modelrepo record m --inputs "$2"
    expect 0 modelrepo verify m --exact
    expect 0 modelrepo run m --inputs "$2" --json
    mv "$OUT" run.json
    expect 0 modelrepo record m --case stored --inputs "$2" --outputs "$3" --atol 1e30 
    expect 0 modelrepo verify m --case stored --json
    jq -e --slurpfile run run.json \
        '.cases[0].max_error <= 1e-4 * ([$run[0].outputs[] | .max, -.min] | max)' "$OUT"
}

test_sample_models_match_their_stored_outputs() {
    needs_samples
    local name
    for name in mnist_cntk super_resolution_opset10 ultraface_rfb yunet keras_mlp; do
        rm -f models.db
        matches_stored "$SAMPLES/onnx/$name/"{model.onnx,inputs.npz,outputs.npz}
    done
}

# MODELS names a folder of the exported benchmark models, each with an .npz from PyTorch.
test_exported_models_match_pytorch() {
    [[ -n ${MODELS:-} ]] || inapplicable
    local name
    for name in resnet50 efficientnet_b0; do
        rm -f models.db
        matches_stored "$MODELS/$name"{.dynamo.onnx,.npz,.npz}
    done
}

run_tests
