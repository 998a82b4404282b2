#!/usr/bin/env bash
# PyTorch archives, against what PyTorch itself computed or refused.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

DATA=$ROOT/tests/data/pt2

hazards_of() {
    case $1 in
    expand_write) echo self-overlap ;;
    operand_overlap_*) echo operand-overlap ;;
    input_write) echo input-overwritten ;;
    buffer_write) echo constant-overwritten,constant-overwritten ;;
    esac
}

# Where a result depends on the order of PyTorch's loop, the graph means that reads come first.
check_folder() {
    local name kinds outputs=$1/outputs.npz
    name=$(basename "$1")
    kinds=$(hazards_of "$name")
    expect 0 modelrepo import "$1/model.pt2" --name "$name"
    sql_is "SELECT group_concat(kind) FROM hazards WHERE model = '$name'" "$kinds"
    sql_is "SELECT count(*) FROM hazards WHERE NOT certain" 0
    [[ ! -e $1/outputs_read_before_write.npz ]] || outputs=$1/outputs_read_before_write.npz
    [[ -e $outputs ]] || return 0
    [[ -z $kinds ]] || expect 0 modelrepo fix "$name"
    expect 0 modelrepo record "$name" --inputs "$1/inputs.npz" --outputs "$outputs"
    expect 0 modelrepo verify "$name" --json
    json_is '[.passed, .failed]' '[1,0]'
}

check_folders() {
    local folder
    for folder in "$1"/*/; do check_folder "${folder%/}"; done
}

test_outputs_and_hazards_are_those_of_pytorch() { check_folders "$DATA"; }

test_all_samples() {
    needs_samples
    check_folders "$SAMPLES/pt2"
}

test_fresh_exports() {
    needs_peers
    "$TORCH_PYTHON" "$ROOT/tests/import/pt2/against_torch.py" exports
    check_folders exports
    sql_is "SELECT value FROM attributes WHERE model = 'state' AND name = 'updates' ORDER BY 1" \
        $'["b_keys"]\n["b_tail"]'

    expect 0 modelrepo check exports/harmless_writes.pt2
    expect 1 modelrepo check exports/product_into_its_operand.pt2
    out_has operand-overlap
    expect 0 modelrepo import exports/uncertain_writes.pt2 --name open
    sql_is "SELECT count(*), sum(certain) FROM hazards WHERE kind = 'input-overwritten'" '2|0'
    expect 0 modelrepo import exports/three_writes.pt2 --name three
    sql_is "SELECT count(*), sum(certain) FROM hazards WHERE model = 'three'" '2|2'
    expect 0 modelrepo fix three

    expect 2 modelrepo run exports/resized_codes.pt2
    err_has 'upsample_bilinear2d.vec: type uint8'
}

test_buffers_carry_over_steps_and_start_fresh_in_each_case() {
    needs_peers
    local name
    "$TORCH_PYTHON" "$ROOT/tests/import/pt2/state.py" .
    for name in cache delay twins converted; do
        expect 0 modelrepo import $name/model.pt2 --name $name
        expect 0 modelrepo record $name --case steps --steps 4 --inputs $name/inputs --outputs $name/outputs
        expect 0 modelrepo record $name --case then_one --inputs $name/inputs/0.npz --outputs $name/outputs/0.npz
        expect 0 modelrepo optimize $name
        expect 0 modelrepo verify $name --json
        json_is '[.passed, .failed]' '[2,0]'
        expect 0 modelrepo record $name --case apart --inputs $name/inputs --outputs $name/outputs
        expect 1 modelrepo verify $name --case apart
    done
}

test_core_aten_computes_what_pytorch_does() {
    needs_peers
    "$TORCH_PYTHON" "$ROOT/tests/import/pt2/core_aten.py" "$(command -v modelrepo)" 1
}

test_whatever_changes_an_input_in_pytorch_is_a_finding() {
    needs_peers
    "$TORCH_PYTHON" "$ROOT/tests/import/pt2/aliasing.py" "$(command -v modelrepo)" 150
}

test_a_finding_quotes_the_python_and_says_what_to_change() {
    expect 1 modelrepo check "$DATA/expand_write/model.pt2" --prove
    out_has 'source: model.py:'
    out_has 'clone() the expanded tensor'
    out_lacks 'modelrepo fix'
}

test_a_write_through_any_view_that_may_repeat_elements_is_a_hazard() {
    local view
    for view in broadcast_to.default as_strided_.default meshgrid.default expand.unheard_of; do
        cp "$DATA/expand_write/model.pt2" "$view.pt2"
        sqlite3 -zip "$view.pt2" "UPDATE zip SET method = 0,
            data = replace(data, 'aten.expand.default', 'aten.$view') WHERE name LIKE '%/model.json'"
        expect 1 modelrepo check "$view.pt2"
        out_has self-overlap
    done
}

test_only_a_reader_of_written_elements_gets_a_note() {
    expect 0 modelrepo import "$DATA/slice_overlap/model.pt2" --name shared
    expect 0 modelrepo import "$DATA/slice_interleaved/model.pt2" --name apart
    sql_is "SELECT model, node, reader, certain, source LIKE 'model.py:%' FROM notes" \
        'shared|relu_|add_1|1|1'
}

test_nodes_are_added_only_for_writes_through_views() {
    expect 0 modelrepo import "$DATA/dynamic_batch/model.pt2" --name plain
    sql_is "SELECT group_concat(op, ' '), sum(added) FROM nodes" \
        'sym_size.int conv2d relu_ max_pool2d view linear|0'
    expect 0 modelrepo import "$DATA/slice_overlap/model.pt2" --name shared
    sql_is "SELECT group_concat(op, ' ') FROM nodes WHERE added" 'write_back as_strided'
}

test_a_symbolic_size_takes_any_value() {
    expect 0 modelrepo import "$DATA/dynamic_batch/model.pt2" --name m --dim s31=7
    sql_is "SELECT shape FROM tensors WHERE name = 'view'" '[7,36]'
}

test_only_an_unchanged_version_is_exported() {
    expect 0 modelrepo import "$DATA/input_write/model.pt2" --name m
    expect 0 modelrepo fix m
    expect 0 modelrepo export m:1 -o same.pt2
    cmp same.pt2 "$DATA/input_write/model.pt2"
    expect 2 modelrepo export m:2 -o changed.pt2
    err_has 'in the Python'
    [[ ! -e changed.pt2 ]]
}

test_an_archive_that_is_cut_short_is_refused() {
    head -c 3000 "$DATA/dynamic_batch/model.pt2" >short.pt2
    expect 2 modelrepo import short.pt2
    err_has 'zip'
}

run_tests
