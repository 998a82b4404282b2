#!/usr/bin/env bash
# reduce, against the stand-in runtime, on models of 100 nodes with one that is bad.
# shellcheck disable=SC2016 # commands in single quotes are for the runner's shell
source "$(dirname "$0")/../support/lib.sh"

FILES='{model} {inputs} {outputs}'

# hundred AT TEXT [AT TEXT]...: a chain t0 to t99 of harmless nodes, but for those at each AT.
hundred() {
    local -A special
    local i ops=(Neg Sin Neg Asinh)
    while (($#)); do special[$1]=$2 && shift 2; done
    {
        echo 'input x: float32[4,4]; t0 = Neg(x);'
        for ((i = 1; i < 100; i++)); do
            echo "t$i = ${special[$i]:-${ops[i % 4]}(t$((i - 1)))};"
        done
        echo 'return t99'
    } | mkmodel net.onnx
    modelrepo import net.onnx --target none --record
}

# reduces_to FLAWS CULPRIT CAUSE
reduces_to() {
    expect 0 modelrepo reduce net --runner "echo >>runs; standin '$1' $FILES" -o bug --json
    json_is '[.culprit, .cause, .nodes <= 4, .flaky]' "[\"$2\",\"$3\",true,false]"
    json_is .runs "$(wc -l <runs)"
    (($(wc -l <runs) <= 40)) || fail "it took $(wc -l <runs) runs"
    # The folder is a test that the engine passes and the runtime fails.
    modelrepo import bug --target none
    expect 0 modelrepo verify bug
    expect 1 modelrepo verify bug --runner "standin '$1' $FILES"
}

test_a_wrong_kernel_is_the_node_that_fails_alone() {
    hundred 61 'Tanh(t60)'
    reduces_to wrong=Tanh t61 kernel
}

test_a_sharing_bug_blames_the_writer_and_not_the_distant_reader() {
    hundred 12 'Relu(t11)' 87 'Add(t86, t11)'
    reduces_to 'overwrite=Relu spare=outputs,inputs' t12 sharing
}

test_a_writer_behind_a_view_is_blamed_and_not_the_view() {
    hundred 40 'Reshape(t39, [4,4])' 41 'Relu(t40)' 70 'Add(t69, t39)'
    reduces_to 'overwrite=Relu view=Reshape guard=sole spare=outputs,inputs' t41 sharing
}

test_a_reader_behind_a_view_is_innocent() {
    hundred 40 'Reshape(t39, [4,4])' 41 'Relu(t39)' 70 'Add(t69, t40)'
    reduces_to 'overwrite=Relu view=Reshape spare=outputs,inputs' t41 sharing
}

test_a_guard_that_misses_the_middle_of_a_chain_is_no_rewrite() {
    local flaws='overwrite=Relu view=Reshape guard=sole see=ends spare=outputs,inputs' end
    for end in 'return y, t' 'z = Neg(t); return y, z'; do
        mkmodel m.onnx "input x: float32[4,4]; a = Neg(x); t = Reshape(a, [16]);
            u = Reshape(t, [2,8]); y = Relu(u); $end"
        expect 0 modelrepo reduce m.onnx --runner "standin '$flaws' $FILES" -o bug --json
        json_is '[.culprit, .cause]' '["y","sharing"]'
    done
}

test_the_folder_of_another_format_can_be_imported_too() {
    local runner='modelrepo run {model} --emulate --inputs {inputs} -o {outputs}'
    modelrepo import "$ROOT/tests/data/tflite/view_chain_i32.tflite" --name net --target none --record
    expect 0 modelrepo reduce net --runner "$runner" -o bug --json
    json_is '[.op, .cause]' '["MUL","sharing"]'
    expect 0 modelrepo import bug
    expect 1 modelrepo verify bug --runner "$runner"
}

test_a_crash_is_reduced_too() {
    hundred 3 'Erf(t2)'
    reduces_to lacks=Erf t3 kernel
}

test_a_flaky_runner_is_called_so() {
    hundred 61 'Tanh(t60)'
    expect 0 modelrepo reduce net -o bug --json --runner \
        'echo >>runs; [ $(($(wc -l <runs) % 2)) = 0 ] && flaw=wrong=Tanh; standin "$flaw" '"$FILES"
    json_is '[.flaky, .culprit]' '[true,"t61"]'
    err_has flaky
}

test_a_runner_that_is_right_leaves_nothing_to_reduce() {
    hundred
    expect 2 modelrepo reduce net --runner "standin '' $FILES" -o bug
    err_has 'nothing to reduce'
    [[ ! -e bug ]] || fail 'a folder was written'
}

test_a_runner_that_fails_on_anything_blames_no_node() {
    mkmodel m.onnx 'input x: float32[4]; a = Neg(x); b = Tanh(a); y = Relu(b); return y'
    expect 0 modelrepo import m.onnx
    expect 2 modelrepo reduce m --runner 'echo no such module >&2; exit 1' -o bug
    err_has 'no node is to blame'
    err_has 'no such module'
    expect 0 modelrepo reduce m --runner 'standin lacks=Neg {model} {inputs} {outputs}' -o bug --json
    json_is .op Neg
}

test_it_starts_from_the_very_file_that_failed() {
    mkmodel m.onnx 'input x: float32[N,4]; a = Neg(x); b = Tanh(a); return b, a'
    local runner="cmp -s {model} m.onnx && exit 1; standin '' $FILES"
    expect 0 modelrepo reduce m.onnx --runner "$runner" -o bug
    cmp m.onnx bug/model.onnx
}

test_a_failure_that_needs_an_open_size_keeps_it() {
    mkmodel m.onnx 'input x: float32[batch,4]; a = Neg(x); b = Tanh(a); y = Sin(b); return y'
    local runner="grep -q batch {model} && flaw=wrong=Tanh; standin \"\$flaw\" $FILES"
    expect 0 modelrepo reduce m.onnx --dim batch=3 --runner "$runner" -o bug --json
    json_is .kept '["b"]'
}

test_out_of_budget_it_writes_its_best_so_far() {
    hundred 61 'Tanh(t60)'
    expect 0 modelrepo reduce net --runner "standin wrong=Tanh $FILES" --runs 4 -o bug --json
    json_is '[.unfinished, .runs, .nodes < 100, .nodes > 1]' '[true,7,true,true]'
    expect 1 modelrepo verify bug --runner "standin wrong=Tanh $FILES"
}

test_interrupted_it_writes_its_best_so_far() {
    hundred 21 'Tanh(t20)'
    # The runner interrupts the command in its sixth run.
    local runner='echo >>runs; [ $(wc -l <runs) = 6 ] && kill -TERM $(cat pid); standin wrong=Tanh'
    sh -c 'echo $$ >pid; exec modelrepo reduce net --runner "$1" -o bug' - "$runner $FILES" \
        2>said && fail 'it went on'
    grep -q 'so far, of 25 nodes' said || fail "$(cat said)"
    expect 1 modelrepo verify bug --runner "standin wrong=Tanh $FILES"
}

# real_bug SAMPLE RUNTIME EXPECTED
real_bug() {
    local sample=$SAMPLES/runtime-bugs/$1
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo reduce "$sample/model.onnx" \
        --inputs "$sample/inputs.npz" --runtime "$2" -o "$1" --json
    json_is '[.nodes, .symptom_kind, .cause, .cure, .tensor]' "$3"
}

test_bugs_of_real_runtimes_keep_their_symptoms_and_are_no_overwrites() {
    needs_samples
    needs_peers
    real_bug mnn-gemm-output-activated mnn '[2,"wrong-values","rewrite","copy","t1"]'
    real_bug mnn-conv-const-mul-bn mnn '[3,"wrong-values","unknown","exchanged-operands",null]'
    real_bug opencv5-swish-inner-output opencv '[2,"missing-output","rewrite","copy","t8"]'
    real_bug openvino-tied-conv-weights openvino \
        '[2,"wrong-values","shared-constant","own-constant","c0"]'
    real_bug tract-three-twins tract '[4,"error","rewrite","copy","x0"]'
}

# The converted model has no write in place: it is t = Relu(x), y = Reshape(t).
test_an_activation_that_mnn_moves_is_no_overwrite() {
    needs_peers
    local rest
    for rest in 'y = Relu(t)' 'u = Reshape(t, [4,8]); y = Relu(u)' \
        'u = Reshape(x, [4,8]); y = Relu(u)'; do
        mkmodel m.onnx "input x: float32[4,8]; t = Reshape(x, [4,8]); $rest; return y, t"
        MODELREPO_PYTHON=$PYTHON expect 0 modelrepo reduce m.onnx --runtime mnn -o bug --json
        json_is '[.culprit, .symptom_kind, .cause]' '["y","wrong-values","rewrite"]'
    done
}

run_tests
