#!/usr/bin/env bash
# ExecuTorch programs from its own exporter. In each folder, outputs.npz is from its runtime, and
# outputs_eager.npz from PyTorch.
# shellcheck source=../../support/lib.sh
source "$(dirname "$0")/../../support/lib.sh"

DATA=$ROOT/tests/data/pte

eager() {
    if [[ -f $DATA/$1/outputs_eager.npz ]]; then
        echo "$DATA/$1/outputs_eager.npz"
    else
        echo "$DATA/$1/outputs.npz"
    fi
}

test_only_programs_that_run_wrongly_are_flagged() {
    local folder name
    for folder in "$DATA"/*/; do
        name=$(basename "$folder")
        expect "$([[ $name == wrong_* ]] && echo 1 || echo 0)" modelrepo check "$folder/model.pte"
        expect 0 modelrepo import "$folder/model.pte"
        expect 0 modelrepo export "$name" -o back.pte
        cmp back.pte "$folder/model.pte"
    done
    sql_is 'SELECT DISTINCT target FROM hazards' executorch
    sql_is "SELECT kind, node, tensor, victim, reader FROM hazards WHERE model = 'wrong_fork_edited'" \
        'lifetime-overlap|neg@2|value_3|value_1|add@3'
    expect 1 modelrepo check wrong_two_conds --target none
    expect 0 modelrepo fsck
}

test_the_engine_gives_what_pytorch_does() {
    local folder name
    for folder in "$DATA"/*/; do
        name=$(basename "$folder")
        [[ $name != *_xnnpack && $name != *_late_view_* && -f $folder/inputs.npz ]] || continue
        expect 0 modelrepo import "$folder/model.pte"
        expect 0 modelrepo record "$name" --inputs "$folder/inputs.npz" --unverified
        expect 0 modelrepo verify "$name" --outputs "$(eager "$name")"
    done
}

test_a_delegate_is_not_called_clean() {
    expect 0 modelrepo check "$DATA/branches_xnnpack/model.pte"
    out_has 'partly checked'
    out_has 'the inside of the delegate XnnpackBackend'
    expect 2 modelrepo run "$DATA/branches_xnnpack/model.pte"
    err_has delegate
}

test_generated_inputs_take_their_bounds() {
    expect 0 modelrepo run "$DATA/dynamic_view/model.pte"
    out_has 'float32[16,2]'
}

test_state_carries_over_steps_and_starts_fresh_for_each_case() {
    mkdir steps
    cp "$DATA/state/outputs.npz" steps/0.npz
    cp "$DATA/state/outputs_run2.npz" steps/1.npz
    expect 0 modelrepo import "$DATA/state/model.pte"
    expect 0 modelrepo record state --case a --inputs "$DATA/state/inputs.npz" --steps 2 --outputs steps
    expect 0 modelrepo record state --case b --inputs "$DATA/state/inputs.npz" --outputs steps/0.npz
    expect 0 modelrepo verify state
    out_has '2 passed'
}

test_state_that_nothing_writes_draws_a_notice() {
    expect 0 modelrepo import "$DATA/swap/model.pte"
    err_has 'nothing is seen to write the state'
    sql_is 'SELECT kind FROM unchecked' state
}

test_a_loop_needs_what_it_reads_until_it_ends() {
    expect 1 modelrepo check "$DATA/wrong_loop_edited/model.pte"
    out_has "which input_1 holds for add@14 in the loop's next round"
}

test_a_finding_quotes_its_line_of_python() {
    cp "$DATA/branches/model.pte" edited.pte
    # This takes the result of tanh from offset 512 to 768, where that of relu is.
    printf '\3' | dd of=edited.pte bs=1 seek=3973 conv=notrunc status=none
    expect 1 modelrepo check edited.pte
    out_has 'tanh@2 writes value_21 to bytes 768 to 1023 of arena 1, which value_20 holds for cat@3'
    out_has 'make.py:13: t = s.c(x)'
}

test_a_view_does_not_follow_the_result_of_a_cond() {
    expect 1 modelrepo check "$DATA/wrong_view_of_cond/model.pte" --json
    json_is '[.hazards[].kind]' '["placement-conflict"]'
}

test_every_method_is_checked_and_repaired() {
    expect 0 modelrepo import "$DATA/wrong_second_method/model.pte" --name m
    expect 1 modelrepo check m
    out_has 'of arena 1 of other'
    expect 0 modelrepo fix m
    expect 0 modelrepo run m --signature other
    expect 0 modelrepo export m -o fixed.pte
    expect 0 modelrepo check fixed.pte
}

test_weights_in_another_file_stop_only_a_run() {
    expect 0 modelrepo check "$DATA/external/model.pte"
    expect 2 modelrepo run "$DATA/external/model.pte"
    err_has weight_in_a_ptd_file
}

test_fix_moves_one_tensor_for_one_clash() {
    expect 0 modelrepo import "$DATA/wrong_fork_edited/model.pte" --name m
    expect 1 modelrepo run m
    expect 0 modelrepo fix m --json
    json_is '[(.moved | length), .arena_growth_bytes, .new_version]' '[1,0,true]'
    expect 0 modelrepo fix m
    out_has 'nothing to repair'
    expect 0 modelrepo push remote
    expect 0 modelrepo --db other.db pull remote
    expect 0 modelrepo --db other.db export m -o fixed.pte
    expect 0 modelrepo check fixed.pte
    expect 1 modelrepo check m:1
}

test_fix_refuses_what_takes_a_copy() {
    expect 0 modelrepo import "$DATA/wrong_put_view_reinplace/model.pte" --name m
    expect 1 modelrepo fix m
    out_has run_reinplace_pass=False
    sql_is 'SELECT count(*) FROM versions' 1
}

test_fix_refuses_to_guess_which_of_two_tensors_a_view_shows() {
    expect 0 modelrepo import "$DATA/wrong_late_view_edited/model.pte" --name m
    expect 1 modelrepo fix m
    out_has 'the file does not say which it shows: export with remove_view_copy=False'
    sql_is 'SELECT count(*) FROM versions' 1
}

test_fix_says_when_it_has_inferred_views() {
    expect 0 modelrepo import "$DATA/wrong_view_of_cond/model.pte" --name m
    expect 0 modelrepo fix m
    err_has 'does not say what its views show'
}

# The exporter was told to align to 128 bytes, and leaves 64 at the end for XNNPACK to read.
test_fix_keeps_the_alignment_and_the_padding() {
    expect 0 modelrepo import "$DATA/wrong_edited_xnnpack/model.pte" --name m
    expect 0 modelrepo fix m --json
    json_is '[.moved[].to]' '[128,256]'
    json_is .arena_growth_bytes $((256 + 32 + 64 - 128))
}

test_a_kernel_that_reorders_or_clears_cannot_work_in_place() {
    expect 1 modelrepo check "$DATA/wrong_reordered_edited/model.pte" --json
    json_is '[.hazards[].node | sub("@.*"; "")]' '["_to_dim_order_copy","tril"]'
}

test_the_report_draws_the_clash() {
    modelrepo report "$DATA/wrong_fork_edited/model.pte" -o page.html || true
    has page.html '<svg class="arena"'
    has page.html 'class="box shared"><title>value_1: 32 bytes at 64'
    has page.html 'class="box writer"><title>value_3: 32 bytes at 64'
}

test_a_damaged_file_stores_nothing() {
    local size
    for size in 9 40 700 3000 6000; do
        head -c $size "$DATA/branches/model.pte" >cut.pte
        expect 2 modelrepo import cut.pte
        err_has 'cut short'
    done
    cp "$DATA/fork/model.pte" later.pte
    printf 13 | dd of=later.pte bs=1 seek=6 conv=notrunc status=none
    expect 2 modelrepo import later.pte
    err_has 'version 13'
    [[ ! -e models.db ]] || sql_is 'SELECT count(*) FROM versions' 0
}

# One command serves all the models, since the runtime is slow to start.
test_the_real_runtime_runs_rightly_what_is_clean_or_repaired() {
    local folder name count=0
    needs_peers
    for folder in "$DATA"/*/; do
        name=$(basename "$folder")
        [[ -f $folder/inputs.npz && $name != *_reinplace && $name != *_late_view_* ]] || continue
        expect 0 modelrepo import "$folder/model.pte"
        expect 0 modelrepo record "$name" --inputs "$folder/inputs.npz" --outputs "$(eager "$name")"
        expect 0 modelrepo fix "$name"
        count=$((count + 1))
    done
    expect 0 modelrepo record viewed_state --case steps --steps 3
    expect 0 modelrepo import "$DATA/wrong_two_conds/model.pte" --name unrepaired
    expect 0 modelrepo record unrepaired --inputs "$DATA/wrong_two_conds/inputs.npz" --unverified
    MODELREPO_PYTHON=$TORCH_PYTHON expect 1 modelrepo verify --runtime executorch
    out_has "$((count + 1)) passed, 1 failed"
    out_has 'FAIL  unrepaired'
}

run_tests
