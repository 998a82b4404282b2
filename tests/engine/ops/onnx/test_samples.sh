#!/usr/bin/env bash
# Every ONNX sample against the outputs that ONNX Runtime gave for it.
# shellcheck source=../../../support/lib.sh
source "$(dirname "$0")/../../../support/lib.sh"

is_forest() { [[ $1 == sklearn_forest || $1 == xgboost_regressor ]]; }

test_samples_match_their_stored_outputs() {
    needs_samples
    local folder name matched=0
    for folder in "$SAMPLES"/onnx/*/; do
        name=$(basename "$folder")
        if is_forest "$name"; then continue; fi
        expect 0 modelrepo import "$folder/model.onnx" --name "$name" --target none
        expect 0 modelrepo record "$name" --inputs "$folder/inputs.npz" --outputs "$folder/outputs.npz"
        expect 0 modelrepo verify "$name" --json
        json_is '[.passed, .failed]' '[1,0]'
        matched=$((matched + 1))
    done
    ((matched >= 12))
}

test_tree_ensembles_are_checked_but_refused_by_run() {
    needs_samples
    local name
    for name in sklearn_forest xgboost_regressor; do
        expect 0 modelrepo import "$SAMPLES/onnx/$name/model.onnx" --name "$name"
        expect 0 modelrepo check "$name"
        expect 2 modelrepo run "$name" --inputs "$SAMPLES/onnx/$name/inputs.npz"
        err_has 'ai.onnx.ml.TreeEnsemble'
    done
}

run_tests
