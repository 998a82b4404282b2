#!/usr/bin/env bash
# Fusions and repacked constants from finding to repair, and the built-in targets against the
# runtimes that they describe.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

# rule OP EFFECT INPUT: writes t.json.
rule() {
    jq -n --arg op "$1" --arg effect "$2" --argjson input "$3" \
        '{rules: [{ops: [$op], $effect, $input}]}' >t.json
}

test_a_fusion_is_explained_emulated_and_stands_under_any_plan() {
    rule Relu fuse 0
    mkmodel m.onnx 'input x: float32[4]; t = Neg(x); b = Tanh(t); a = Relu(t); return a, b'
    expect 1 modelrepo check m.onnx --target t.json --prove
    out_has 'is fused with t (Neg), so that t is never made'
    out_has 'b (step 1) still needs t'
    out_has 'happened: 1 of 2 outputs changed (4 of 8 values)'
    expect 0 modelrepo plan m.onnx --target none -o plan.csv
    expect 1 modelrepo check m.onnx --target t.json --plan plan.csv
    out_has fused-away
}

test_a_constant_of_its_own_is_stored_once_and_written_twice() {
    rule MatMul repack 1
    mkmodel m.onnx 'input x: float32[32,32]; const w: float32[32,32];
        t = MatMul(x, w); y = Add(t, w); return y'
    expect 1 modelrepo check m.onnx --target t.json --prove
    out_has 'has the constant w rewritten for its own use'
    out_has '(step 1) needs w as the file has it'
    out_has 'happened: 1 of 1 output changed'
    expect 0 modelrepo import m.onnx --target t.json --fix
    out_has 'outputs identical'
    sql_is "SELECT count(*), count(DISTINCT content_id) FROM tensor WHERE role = 'constant'" '3|1'
    expect 0 modelrepo export m -o fixed.onnx
    expect 0 modelrepo check fixed.onnx --target t.json
    expect 0 modelrepo import fixed.onnx
    sql_is "SELECT group_concat(op) FROM nodes WHERE model = 'fixed'" MatMul,Add
}

test_litert_runs_a_constant_in_a_buffer_of_its_own() {
    needs_peers
    rule tflite.MUL repack 1
    cat >m.recipe <<'END'
operand { name: "x" type: FLOAT32 shape { dim: 2 } }
operand { name: "k" type: FLOAT32 shape { dim: 2 } filler { tag: "explicit" arg: ["3", "-5"] } }
operand { name: "t" type: FLOAT32 shape { dim: 2 } }
operand { name: "y" type: FLOAT32 shape { dim: 2 } }
operation { type: "Mul" input: ["x", "k"] output: "t" mul_options { activation: NONE } }
operation { type: "Add" input: ["t", "k"] output: "y" add_options { activation: NONE } }
input: "x" output: "y"
END
    expect 0 modelrepo import m.recipe --target t.json --fix
    out_has '1 copy (8 B)'
    expect 0 modelrepo export m -o fixed.tflite
    expect 0 modelrepo check fixed.tflite --target t.json
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo verify fixed.tflite --runtime litert
}

# cures TARGET SAMPLE KIND: the runtime of that name is wrong before the repair and right after.
cures() {
    local model=$SAMPLES/runtime-bugs/$2/model.onnx status=0
    export MODELREPO_PYTHON=$PYTHON
    expect 1 modelrepo check "$model" --target "$1" --json
    json_is '[.hazards[].kind] | unique | join(" ")' "$3"
    modelrepo verify "$model" --runtime "$1" >"$OUT" 2>&1 || status=$?
    ((status != 0)) || fail "$1 gets $2 right"
    expect 0 modelrepo import "$model" --name "$2" --target "$1" --fix
    expect 0 modelrepo export "$2" -o "$2.onnx"
    expect 0 modelrepo verify "$2.onnx" --runtime "$1"
}

test_mnn_is_right_after_fix() {
    needs_samples && needs_peers
    cures mnn mnn-add-relu-output-lost fused-away
    cures mnn mnn-gemm-output-activated fused-away
    cures mnn mnn-view-output-lost fused-away
}

test_opencv_is_right_after_fix() {
    needs_samples && needs_peers
    cures opencv opencv5-swish-inner-output fused-away
    PYTHONPATH=$PEERS/opencv4 cures opencv opencv4-shared-constant-wrong shared-constant
}

test_openvino_is_right_after_fix() {
    needs_samples && needs_peers
    cures openvino openvino-tied-conv-weights shared-constant
}

# The one false alarm is a race that the library's own order happens to avoid.
test_acl_flags_what_the_library_gets_wrong() {
    needs_samples
    local column=2 target
    for target in acl acl-nhwc; do
        expect 1 modelrepo check "$SAMPLES"/acl/*.onnx --target $target --json
        equal "$(jq -r '.hazards[].model | sub(".*/"; "") | rtrimstr(".onnx")' "$OUT" | sort -u)" \
            "$(awk -v c=$column '$c == "wrong" || $1 == "order_reader_first" { print $1 }' \
                "$SAMPLES/acl/verdicts.tsv" | sort)"
        column=$((column + 1))
    done
}

run_tests
