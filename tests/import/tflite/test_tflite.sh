#!/usr/bin/env bash
# TFLite files and recipes through the main job. Expected outputs are LiteRT's: see litert.py.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

DATA=$ROOT/tests/data/tflite

# matches MODEL INPUTS OUTPUTS [OPTION...]: imports it as m, and holds the engine to those outputs.
matches() {
    rm -f models.db*
    expect 0 modelrepo import "$1" --name m
    expect 0 modelrepo record m --inputs "$2" --outputs "$3" "${@:4}"
    expect 0 modelrepo verify m
}

# refuses RECIPE MESSAGE
refuses() {
    printf '%s\n' "$1" >bad.recipe
    expect 2 modelrepo check bad.recipe
    err_has "$2"
}

test_operators_give_the_interpreters_results() {
    matches "$DATA/operators.recipe" "$DATA"/operators.{in,out}puts.npz --rtol 1e-4 --atol 1e-4
}

test_the_planners_gap_is_found_and_the_repaired_file_is_clean() {
    expect 0 modelrepo check "$DATA/view_chain_f32_concat_copy.tflite"
    for model in view_chain_f32 view_chain_i32; do
        expect 1 modelrepo check "$DATA/$model.tflite" --prove
        out_has 'stale-read'
        out_has 'still needs t'
        out_has '1 of 2 outputs changed'
        expect 0 modelrepo import "$DATA/$model.tflite" --fix
        expect 0 modelrepo export "$model:1" -o same.tflite
        cmp same.tflite "$DATA/$model.tflite"
        expect 0 modelrepo export "$model" -o fixed.tflite
        expect 0 modelrepo check fixed.tflite
        expect 0 modelrepo run "$model:1" --unverified -o want.npz
        expect 0 modelrepo run fixed.tflite -o got.npz
        cmp want.npz got.npz
    done
}

test_a_subgraph_with_two_callers_is_repaired_for_both() {
    expect 1 modelrepo check "$DATA/control.recipe"
    expect 0 modelrepo import "$DATA/control.recipe" --fix
    expect 0 modelrepo export control -o fixed.tflite
    expect 0 modelrepo import fixed.tflite
    expect 0 modelrepo run control:1 --unverified -o want.npz
    expect 0 modelrepo run fixed -o got.npz
    cmp want.npz got.npz
}

test_an_offline_plan_is_checked_and_follows_the_graph() {
    expect 1 modelrepo check "$DATA/planned_badly.tflite" --target none
    out_has 'lifetime-overlap'
    out_has 'o1 is given bytes 24 to 31, which t holds'
    expect 0 modelrepo import "$DATA/planned.tflite" --fix
    out_has '2 copies'
    expect 0 modelrepo run planned -o want.npz
    for step in fix optimize; do
        expect 0 modelrepo "$step" planned
        expect 0 modelrepo export planned -o "$step.tflite"
        expect 0 modelrepo check "$step.tflite"
        out_has 'no hazards in its plan OfflineMemoryAllocation'
        expect 0 modelrepo run "$step.tflite" -o got.npz
        cmp want.npz got.npz
    done
    expect 1 cmp fix.tflite optimize.tflite
}

test_an_extracted_part_exports() {
    expect 0 modelrepo import "$DATA/planned.tflite"
    expect 0 modelrepo extract planned --from v --to o1 --name part
    expect 0 modelrepo export part -o part.tflite
    expect 0 modelrepo run part -o want.npz
    # The file keeps its second signature, with the hazard that is there.
    expect 1 modelrepo check part
    out_has 'an analysis of the file finds 1 hazard there'
    expect 1 modelrepo check part.tflite
    expect 0 modelrepo run part.tflite --unverified -o got.npz
    cmp want.npz got.npz
}

test_sparse_and_narrow_weights_are_read() {
    expect 0 modelrepo import "$DATA/sparse.tflite" "$DATA/narrow.tflite" --record
    sql_is "SELECT dtype, shape FROM tensors WHERE name = 'stored' ORDER BY model" \
        $'int2|[1,4]\nfloat32|[4,6]'
    expect 0 modelrepo export sparse -o same.tflite
    cmp same.tflite "$DATA/sparse.tflite"
}

test_samples_published_models_raise_no_false_alarm() {
    needs_samples
    for model in "$SAMPLES"/published/*/model.tflite; do
        expect 0 modelrepo check "$model"
        out_lacks subgraph
    done
    local face=$SAMPLES/published/face_full_range_sparse
    matches "$face/model.tflite" "$face"/{in,out}puts.npz --rtol 1e-3 --atol 1e-3
}

test_a_file_that_is_cut_short_is_refused() {
    for size in 8 100 700 4097; do
        head -c "$size" "$DATA/planned.tflite" >short.tflite
        expect 2 modelrepo check short.tflite
        err_has 'damaged or cut short'
    done
}

test_a_custom_operator_is_checked_but_not_run() {
    echo 'operand { name: "x" type: FLOAT32 shape { dim: 4 } } input: "x" output: "y"
          operand { name: "y" type: INT8 shape { dim: 7 } }
          operation { type: "ADD" extype: "Custom" input: "x" output: "y" }' >custom
    expect 0 modelrepo import custom
    expect 0 modelrepo show custom
    out_has 'int8[7]'
    expect 2 modelrepo run custom
    err_has 'tflite.custom.ADD'
}

test_an_open_dimension_has_the_files_size_until_it_is_set() {
    echo 'operand { name: "x" type: FLOAT32 shape { dim: [1, 4] } shape_signature { dim: [-1, 4] } }
          operand { name: "y" type: FLOAT32 shape { dim: [1, 4] } } input: "x" output: "y"
          operation { type: "Neg" input: "x" output: "y" }' >open.recipe
    expect 0 modelrepo run open.recipe
    out_has '[1,4]'
    expect 0 modelrepo run open.recipe --shape x=3,4
    out_has '[3,4]'
}

test_gaussian_fillers_are_the_same_every_time() {
    printf "%s\n" 'operand { name: "w" type: FLOAT32 shape { dim: 40000 }
                    filler { tag: "gaussian" arg: "3" arg: "2" } }
          operand { name: "axis" type: INT32 filler { tag: "constant" arg: "0" } }
          operand < name: "mean"; type: 0 >, operand: { name: "d" type: FLOAT32 }
          operand { name: "vari" "ance" type: FLOAT32 }
          operation { type: "Mean" input: ["w", "axis"] output: "mean" }
          operation { type: "SquaredDifference" input: ["w", "mean"] output: "d" }
          operation { type: "Mean" input: ["d", "axis"] output: "vari\x61nce" }
          output: ["mean", "variance"]' >random.recipe
    expect 0 modelrepo run random.recipe --json
    json_is '[.outputs[].mean * 10 | round]' '[30,40]'
    expect 0 modelrepo import random.recipe
    expect 0 modelrepo import random.recipe
    sql_is 'SELECT count(*) FROM version' 1
}

test_recipe_errors_give_line_and_column() {
    local x='operand { name: "x" type: INT8'
    refuses "$x"$'\n  shape { dim: -1 } }' 'line 2, column 16: dim must be a whole number'
    refuses "$x"$' }\r\n# note\r\ninput: "y"' "line 3, column 8: no operand is named 'y'"
    refuses "$x" 'line 1, column 9: the file ends before this operand is closed'
    refuses "$x shap { } }" "line 1, column 32: 'shap' is no field of operand"
    refuses "$x type: INT8 }" 'line 1, column 32: operand may have only one type'
    refuses "$x } $x }" "line 1, column 34: an earlier operand is named 'x' too"
    refuses "$x filler { tag: 'explicit' arg: '200' } }" 'from -128 to 127'
    refuses "$x shape { dim: [99999, 99999] } filler { tag: 'constant' arg: '1' } }" '64 MiB'
    refuses 'operand { name: "x }' 'line 1, column 17: this string does not end'
    refuses 'operation { type: "Conv" }' "line 1, column 19: 'Conv' is no built-in operator"
    refuses 'operation { type: "Add" mul_options { } }' 'mul_options are not the options of ADD'
    refuses "operand { $(printf 'a { %.0s' {1..40})" 'nest more than 32 deep'
    refuses 'operation { type: "If" }' 'subgraphs call themselves'
    refuses "$x } output: 'x'" "no operator writes the output 'x'"
}

test_samples_match_or_are_refused_for_their_reason() {
    needs_samples
    local folder model
    local -A reasons=([person_detect_vela]='ethos-u'
        [person_detect_int8]='quantized_dimension' [TransposeConv_000]='channels')
    for folder in "$SAMPLES"/tflite/* "$SAMPLES"/recipe/*; do
        model=$folder/model.tflite
        [[ -f $folder/test.recipe && ! -f $folder/weights.npz ]] && model=$folder/test.recipe
        if [[ -n ${reasons[${folder##*/}]:-} ]]; then
            expect 2 modelrepo run "$model"
            err_has "${reasons[${folder##*/}]}"
        elif [[ $folder == */Regression_0002 ]]; then
            expect 0 modelrepo run "$folder/test.recipe" # it has no outputs
        else
            matches "$model" "$folder"/{in,out}puts.npz --rtol 1e-4 --atol 1e-4
        fi
    done
    expect 0 modelrepo check "$SAMPLES/tflite/person_detect_vela/model.tflite"
    out_has 'no hazards found in its plan'
}

# Integers are equal, and floats within 1e-3 of the largest value.
test_published_models_match() {
    needs_samples
    needs_peers
    local model
    for model in "$SAMPLES"/published/*/model.tflite; do
        expect 0 modelrepo run "$model" --inputs "${model%/*}/inputs.npz" -o got.npz
        mv got.npz "$(basename "${model%/*}").npz"
    done
    expect 0 "$PYTHON" "$ROOT/tests/import/tflite/published.py" "$SAMPLES/published"
}

test_samples_logits_are_exact_in_int8() {
    needs_samples
    local folder name
    for folder in "$SAMPLES"/tflite/{kws,micro_speech,resnet8}_int8; do
        name=$(grep -aom1 '[[:print:]]*\.npy' "$folder/logits.npz" | head -1)
        expect 0 modelrepo import "$folder/model.tflite" --name whole
        expect 0 modelrepo extract whole --to "${name%.npy}" --name logits
        expect 0 modelrepo export logits -o logits.tflite
        matches logits.tflite "$folder"/{inputs,logits}.npz --rtol 0 --atol 0
    done
}

test_samples_convolution_read_through_a_reshape_survives_rewriting() {
    needs_samples
    expect 0 modelrepo import "$SAMPLES/recipe/Regression_0001/test.recipe" --name m
    expect 0 modelrepo run m -o want.npz
    for step in fix optimize; do
        expect 0 modelrepo "$step" m
        expect 0 modelrepo export m -o m.tflite
        expect 0 modelrepo run m.tflite -o got.npz
        cmp want.npz got.npz
    done
}

run_tests
