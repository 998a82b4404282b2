#!/usr/bin/env bash
# diff over a data set: the accuracy of each output, and the node that costs most.
source "$(dirname "$0")/../../support/lib.sh"

# add NAME FACTOR: the node `b` multiplies by FACTOR, and `y` makes every error much larger.
add() {
    mkmodel "$1.onnx" "input x: float32[2,4]; a = Tanh(x); b = Mul(a, $2); y = Mul(b, 1000.0)
        return y"
}

test_a_known_error_has_its_figures_and_thresholds_decide() {
    add right 1.0
    add off 1.1
    add negated -1.0
    mkdir samples
    for seed in 1 2 3; do
        modelrepo run right.onnx --target none --seed $seed --save-inputs samples/$seed.npy
    done
    expect 1 modelrepo diff right.onnx off.onnx --inputs samples --json
    json_is '.accuracy[0] | [.name, (.sqnr_db * 100, .cosine * 1e6, .top1_agreement | round)]' \
        '["y",2000,1000000,1]'
    json_is '[.worst_node, .samples]' '["b",3]'
    expect 0 modelrepo diff right.onnx off.onnx --inputs samples --min-sqnr 19.9 --min-top1 1
    expect 1 modelrepo diff right.onnx off.onnx --inputs samples --min-sqnr 20.1 --min-top1 1
    expect 1 modelrepo diff right.onnx negated.onnx --inputs samples --min-top1 0.1 --json
    json_is '.accuracy[0] | [.cosine, .top1_agreement | round]' '[-1,0]'
    expect 0 modelrepo diff right.onnx right.onnx --inputs samples --json
    json_is '[.accuracy[0].sqnr_db, .worst_node]' '["inf",null]'
}

test_what_cannot_be_measured_meets_no_threshold() {
    add right 1.0
    mkmodel nan.onnx 'input x: float32[2,4]; y = Sqrt(x); return y'
    mkmodel sum.onnx 'input x: float32[2,4]; y = ReduceSum(x); return y'
    expect 1 modelrepo diff right.onnx nan.onnx --min-sqnr 0
    expect 2 modelrepo diff right.onnx sum.onnx --min-sqnr 0
    err_has 'in the other'
    expect 2 modelrepo diff sum.onnx sum.onnx --min-top1 0.5
}

test_the_forms_of_onnx_runtimes_quantiser() {
    needs_peers
    "$PYTHON" "$ROOT/tests/verify/diff/quantise.py"
    local form pair
    for form in qdq operators dynamic; do
        expect 0 modelrepo diff float.onnx $form.onnx --inputs samples --min-sqnr 20 --json
        jq -e --argjson want "$(jq .$form expected.json)" '.accuracy[0]
            | (.sqnr_db - $want.sqnr_db | fabs) < 0.2 and (.cosine - $want.cosine | fabs) < 1e-4
              and (.top1_agreement - $want.top1_agreement | fabs) < 0.03' "$OUT"
    done
    for pair in w1:first w2:second w3:third w4:last; do
        for form in *."${pair%:*}".*onnx; do
            expect 1 modelrepo diff float.onnx "$form" --inputs samples --min-sqnr 20 --json
            equal "$form $(jq -r .worst_node "$OUT")" "$form ${pair#*:}"
        done
    done
}

test_a_tflite_model_with_quantised_inputs_and_outputs() {
    needs_samples
    expect 0 modelrepo diff "$SAMPLES"/tflite/hello_world_{float,int8}/model.tflite --min-sqnr 0
}

run_tests
