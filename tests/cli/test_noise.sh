#!/usr/bin/env bash
# Measured tolerances, verdicts and culprits, and verify on a model file.
source "$(dirname "$0")/../support/lib.sh"

NET='input x: float32[1,4,8,8]; const w1: float32[8,4,3,3]; const w2: float32[8,8,3,3];
     const w3: float32[4,8,1,1]; a = Conv(x, w1); b = Relu(a); c = Conv(b, w2); d = Abs(c);
     e = Conv(d, w3); y = Neg(e); return y'

standin_for() { echo "standin '$1' {model} {inputs} {outputs}"; }

# outputs_of FILE TEXT: what another model gives for the inputs of seed 0.
outputs_of() {
    mkmodel other.onnx "$2"
    modelrepo run other.onnx --target none -o "$1" >/dev/null
}

test_a_file_needs_no_store_and_may_have_hazards() {
    expect 1 modelrepo run "$EXAMPLE"
    err_has 'modelrepo verify FILE --runtime'
    err_has 'MODELREPO_TARGET'
    expect 0 modelrepo verify "$EXAMPLE" --runner "$(standin_for '')" --json --junit out.xml
    json_is '.cases[0] | [.verdict, .noise_ratio + 0 == 0, .culprit]' '["identical",true,null]'
    has out.xml 'tests="1" failures="0"'
    [[ ! -e models.db ]] || fail "a store was made"
    expect 2 modelrepo verify "$EXAMPLE"
    err_has '--runtime, --runner or --outputs'
    expect 2 modelrepo verify missing.onnx --outputs y.npz
    err_has missing.onnx
    expect 2 modelrepo verify hf://owner/name/model.onnx --outputs y.npz
    err_has 'only import takes an address'
    expect 2 modelrepo verify "$EXAMPLE" --outputs y.npz --tolerance measured --atol 1
    expect 2 modelrepo verify "$EXAMPLE" --outputs y.npz --precision int8
    err_has 'float32, float16 or bfloat16'
}

test_the_environment_gives_the_default_target() {
    MODELREPO_TARGET=none expect 0 modelrepo run "$EXAMPLE"
    MODELREPO_TARGET=none expect 1 modelrepo check "$EXAMPLE" --target inplace
    MODELREPO_TARGET=none expect 0 modelrepo import "$EXAMPLE"
    out_has 'under target none'
    MODELREPO_TARGET=inplace expect 0 modelrepo check two_branch
}

# (x + 4096) - 4096 is x, less the twelve bits that the sum rounds away.
test_noise_follows_the_condition_of_the_model() {
    outputs_of x.npz 'input x: float32[64]; y = Identity(x); return y'
    mkmodel far.onnx 'input x: float32[64]; t = Add(x, 4096.0); y = Sub(t, 4096.0); return y'
    expect 0 modelrepo verify far.onnx --outputs x.npz --json --threads 1
    json_is '.cases[0].verdict' rounding
    local ratio
    ratio=$(jq '.cases[0].noise_ratio + 0' "$OUT")
    MODELREPO_ISA=scalar expect 0 modelrepo verify far.onnx --outputs x.npz --json --threads 2
    json_is '.cases[0].noise_ratio' "$ratio"
    expect 1 modelrepo verify far.onnx --outputs x.npz --tolerance fixed
    out_has '--tolerance measured allows that'

    mkmodel near.onnx 'input x: float32[64]; y = Mul(x, 1.00002); return y'
    expect 0 modelrepo verify near.onnx --outputs x.npz --tolerance fixed
    expect 1 modelrepo verify near.onnx --outputs x.npz
}

# The other side added 0.1 to a float32 512 times, and so rounded the same way again and again.
test_a_long_sum_may_be_added_in_turn() {
    local start='input x: float32[1]; z = Mul(x, 0.0); t = Add(z, 0.1); all = Expand(t, [512]);'
    mkmodel m.onnx "$start y = ReduceSum(all); return y"
    outputs_of o.npz "$start y = Add(z, 51.199791); return y"
    expect 0 modelrepo verify m.onnx --outputs o.npz
}

test_the_room_for_long_sums_and_sigmoid_hides_no_fault() {
    local start='input x: float32[16384]; a = Abs(x);'
    mkmodel m.onnx "$start y = ReduceSum(a); return y"
    outputs_of o.npz "$start b = Slice(a, [16], [16384]); y = ReduceSum(b); return y"
    expect 1 modelrepo verify m.onnx --outputs o.npz

    start='input x: float32[64]; t = Sub(x, 9.0);'
    mkmodel m.onnx "$start y = Sigmoid(t); return y"
    outputs_of o.npz "$start s = Sigmoid(t); y = Mul(s, 1.01); return y"
    expect 1 modelrepo verify m.onnx --outputs o.npz
}

test_a_stored_case_is_fixed_unless_it_is_told() {
    outputs_of x.npz 'input x: float32[64]; y = Identity(x); return y'
    mkmodel far.onnx 'input x: float32[64]; t = Add(x, 4096.0); y = Sub(t, 4096.0); return y'
    modelrepo import far.onnx --target none --record
    expect 1 modelrepo verify --outputs x.npz
    expect 0 modelrepo verify --outputs x.npz --tolerance measured
    expect 2 modelrepo verify far --seed 1
    modelrepo record far --tolerance measured
    expect 0 modelrepo verify --outputs x.npz
    out_has 'rounding: '
    expect 1 modelrepo verify --outputs x.npz --atol 1e-6
}

test_noise_as_large_as_the_signal_is_named() {
    mkmodel m.onnx 'input x: float32[64]; s = Mul(x, 0.01); t = Add(s, 4096.5); lost = Sub(t, 4096.5);
                    y = Tanh(lost); return y'
    expect 0 modelrepo verify m.onnx --runner "$(standin_for '')"
    out_has 'a pass means little'
    out_has 'lost (Sub) amplifies it most'
    mkmodel m.onnx "$NET"
    expect 0 modelrepo verify m.onnx --runner "$(standin_for '')"
    out_lacks 'means little'
}

test_noise_excuses_no_nan_index_or_shape() {
    local noisy='input x: float32[8,8]; t = Add(x, 1000000.5); u = Sub(t, 1000000.5);'
    local index='i = ArgMax(x, axis=1);' other
    mkmodel m.onnx "$noisy y = Abs(u); $index return y, i"
    for other in "y = Sqrt(u); $index" "y = Div(u, 0.0); $index" "y = Flatten(u, axis=0); $index" \
        'y = Abs(u); j = ArgMax(x, axis=1); i = Add(j, 1);'; do
        outputs_of o.npz "$noisy $other return y, i"
        expect 1 modelrepo verify m.onnx --outputs o.npz --precision float16 --json
        json_is '.cases[0] | [.verdict, .noise_ratio]' '["wrong","inf"]'
    done
    outputs_of o.npz "$noisy y = Abs(x); $index return y, i"
    expect 0 modelrepo verify m.onnx --outputs o.npz
}

test_masked_values_give_the_others_no_room() {
    local start='input x: float32[4]; const m: float32[4] = [0, -1e30, -1e30, 0];'
    mkmodel m.onnx "$start t = Add(x, m); y = Mul(t, 0.3); return y"
    outputs_of o.npz "$start t = Add(x, m); u = Add(t, 0.1); y = Mul(u, 0.3); return y"
    expect 1 modelrepo verify m.onnx --outputs o.npz
}

test_loud_parts_of_an_output_give_quiet_ones_no_room() {
    local start='input x: float32[1,4,64]; a = Mul(x, 300.7); t = Sub(x, 2.5); s = Sigmoid(t);'
    mkmodel m.onnx "$start y = Concat(a, s, axis=1); return y"
    outputs_of o.npz "$start f = Mul(s, 0.8); y = Concat(a, f, axis=1); return y"
    expect 1 modelrepo verify m.onnx --outputs o.npz --precision float16 --json
    json_is '.cases[0] | [.verdict, .outputs[0].worst.index[1] >= 4]' '["wrong",true]'
    outputs_of o.npz "$start c = Concat(a, s, axis=1); h = Cast(c, to=10); y = Cast(h, to=1); return y"
    expect 0 modelrepo verify m.onnx --outputs o.npz --precision float16

    start='input x: float32[4]; a = Mul(x, 30000.7);'
    mkmodel m.onnx "$start s = Mul(x, 0.03); y = Concat(a, s, axis=0); return y"
    outputs_of o.npz "$start s = Mul(x, 0.0303); y = Concat(a, s, axis=0); return y"
    expect 1 modelrepo verify m.onnx --outputs o.npz
}

test_a_float_tflite_model_is_not_taken_for_a_quantised_one() {
    recipe() {
        echo "operand { name: 'x' type: FLOAT32 shape { dim: 2 } } operand { name: 'y' type: FLOAT32 shape { dim: 2 } }
              operand { name: 'c' type: FLOAT32 shape { dim: 2 } filler { tag: 'explicit' arg: '300000.7' arg: '$1' } }
              operation { type: 'Mul' input: 'x' input: 'c' output: 'y' mul_options { activation: NONE } }
              input: 'x' output: 'y'"
    }
    recipe 0.3 >m.recipe
    recipe 0.303 >other.recipe
    modelrepo run other.recipe --target none -o o.npz >/dev/null
    expect 1 modelrepo verify m.recipe --outputs o.npz
}

# Against the same weights in float32, XNNPACK is 1.3% off and the reference kernels are 1.6%.
test_a_hybrid_layer_may_round_its_data_in_any_way() {
    needs_peers
    needs_samples
    local dtln=$SAMPLES/published/dtln2_hybrid
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo verify "$dtln/model.tflite" --runtime litert \
        --inputs "$dtln/inputs.npz" --json
    json_is '.cases[0].noise_ratio | . > 0.3 and . < 1.5' true
}

# tract's Tanh ends 7e-7 short of -1. Near 0, Tanh in MNN and Erf in OpenVINO are off by 1e-7.
test_tanh_and_erf_may_err_by_a_rounding_of_one() {
    local op start
    for op in Tanh Erf; do
        start="input x: float32[64]; a = Mul(x, 900.3); t = $op(a); u = Add(t, 1.0);"
        mkmodel m.onnx "$start y = Mul(a, u); return y"
        outputs_of o.npz "$start v = Add(u, 7e-7); y = Mul(a, v); return y"
        expect 0 modelrepo verify m.onnx --outputs o.npz

        start="input x: float32[64]; a = Mul(x, 0.001); t = $op(a);"
        mkmodel m.onnx "$start y = Neg(t); return y"
        outputs_of o.npz "$start y = Sub(1e-7, t); return y"
        expect 0 modelrepo verify m.onnx --outputs o.npz
        outputs_of o.npz "$start y = Mul(t, -1.01); return y"
        expect 1 modelrepo verify m.onnx --outputs o.npz

        start="input x: float32[64]; a = Relu(x); t = $op(a);"
        mkmodel m.onnx "$start y = Greater(t, 0.0); return y"
        outputs_of o.npz "$start y = GreaterOrEqual(t, 0.0); return y"
        expect 1 modelrepo verify m.onnx --outputs o.npz
    done
}

# Rounding takes a few elements across a threshold, and other ones in each run.
test_an_element_that_jumps_is_no_outlier() {
    local start='input x: float32[512,32]; const k: float32[1] = [0.7];' end='f = Floor(t); y = Mul(f, k); return y'
    mkmodel m.onnx "$start t = Mul(x, 3.3); $end"
    outputs_of o.npz "$start t = Mul(x, 3.3025); $end"
    expect 0 modelrepo verify m.onnx --outputs o.npz --precision float16
}

# A class for each pixel. Rounding changes hundreds of them, and the runs cannot show every one.
test_many_close_decisions_may_go_either_way() {
    local start='input x: float32[65536,8]; const w: float32[8,8]; const b: float32[8] = [9,9,9,9,9,9,9,9];'
    local scores='p = MatMul(x, w); s = Add(p, b);'
    mkmodel m.onnx "$start $scores y = ArgMax(s, axis=1); return y"
    outputs_of o.npz "$start $scores g = Cast(s, to=10); f = Cast(g, to=1); t = Mul(f, 1.7);
                      h = Cast(t, to=10); y = ArgMax(h, axis=1); return y"
    expect 0 modelrepo verify m.onnx --outputs o.npz --precision float16
    outputs_of o.npz "$start $scores h = Cast(s, to=16); f = Cast(h, to=1); y = ArgMax(f, axis=1); return y"
    expect 1 modelrepo verify m.onnx --outputs o.npz --precision float16
}

test_a_pass_on_nothing_or_on_chance_says_so() {
    local runner='modelrepo run {model} --target none --inputs {inputs} -o {outputs}'
    mkmodel m.onnx 'input x: float32[8]; c = Greater(x, 100.0); y = Compress(x, c); return y'
    expect 0 modelrepo verify m.onnx --runner "$runner" --steps 2 --junit out.xml
    out_has 'first at sample 0: a pass means little: output y is empty'
    has out.xml 'a pass means little'
    mkmodel m.onnx 'input x: float32[64,8]; s = Mul(x, 0.001); t = Add(s, 4096.5); y = ArgMax(t, axis=1); return y'
    expect 0 modelrepo verify m.onnx --runner "$runner"
    out_has 'a pass means little'
    modelrepo import m.onnx --target none >/dev/null
    mkmodel firm.onnx 'input x: float32[8]; y = Exp(x); return y'
    modelrepo import firm.onnx --target none >/dev/null
    modelrepo record m --tolerance measured >/dev/null
    modelrepo record firm --tolerance measured >/dev/null
    expect 0 modelrepo verify --runner "$runner"
    expect 0 modelrepo sql 'SELECT model FROM results WHERE passed AND doubtful' --json
    json_is '[.rows[].model]' '["m"]'
    expect 0 modelrepo report m -o m.html
    has m.html 'means little'
}

test_float16_passes_only_where_it_is_allowed() {
    local half='input x: float32[64]; h = Cast(x, to=10); a = Tanh(h); b = Exp(a); y = Cast(b, to=1); return y'
    local full='input x: float32[64]; a = Tanh(x); y = Exp(a); return y'
    mkmodel half.onnx "$half"
    mkmodel full.onnx "$full"
    outputs_of half.npz "$half"
    outputs_of full.npz "$full"
    expect 0 modelrepo verify half.onnx --outputs full.npz
    expect 1 modelrepo verify full.onnx --outputs half.npz --json
    json_is '.cases[0].verdict' reduced-precision
    expect 0 modelrepo verify full.onnx --outputs half.npz --precision float16
}

test_tied_scores_may_come_in_any_order() {
    local start='input x: float32[4]; const table: float32[4,2]; const s: float32[4] = [5, 1, 5, 3];
                 z = Mul(x, 0.0); p = Add(s, z);'
    mkmodel m.onnx "$start v, i = TopK(p, [3]); box = Gather(table, i); return v, i, box"
    ranked() {
        outputs_of o.npz "$start i = Identity($1); v = Gather(p, i); box = Gather(table, $2); return v, i, box"
    }
    ranked '[2, 0, 3]' '[2, 0, 3]'
    expect 0 modelrepo verify m.onnx --outputs o.npz
    out_has 'tied scores'
    ranked '[2, 0, 3]' '[0, 2, 3]'
    expect 1 modelrepo verify m.onnx --outputs o.npz
    ranked '[0, 3, 2]' '[0, 3, 2]'
    expect 1 modelrepo verify m.onnx --outputs o.npz
}

# chose STATUS INDICES [LOOKUP]: verifies outputs that are made from these indices by $after.
chose() {
    # shellcheck disable=SC2059
    outputs_of o.npz "$start $(printf "$after" "$2" "${3:-$2}")"
    expect "$1" modelrepo verify m.onnx --outputs o.npz
}

test_a_tie_may_decide_what_is_among_the_best() {
    local ones start after='i = Identity(%s); v = Gather(p, i); box = Gather(table, %s); return v, i, box'
    ones=$(printf ', 1%.0s' {1..61})
    start="input x: float32[64]; const table: float32[64,2]; const s: float32[64] = [0, 2, 0.999$ones];
           z = Mul(x, 0.0); p = Add(s, z);"
    mkmodel m.onnx "$start v, i = TopK(p, [3]); box = Gather(table, i); return v, i, box"
    chose 0 '[1, 63, 17]'
    out_has 'tied scores'
    out_lacks 'means little'
    chose 1 '[1, 63, 17]' '[1, 3, 4]'
    chose 1 '[1, 63, 63]'
    chose 1 '[1, 63, 2]'
    chose 1 '[5, 63, 17]'
}

test_ties_are_along_any_axis_and_unsorted_results_have_any_order() {
    local start='input x: float32[3,2]; const s: float32[3,2] = [5, 4, 5, 2, 3, 3]; z = Mul(x, 0.0); p = Add(s, z);'
    local after='i = Reshape(%s, [2, 2]); j = Reshape(%s, [2, 2]); y = GatherElements(x, j); return y'
    mkmodel m.onnx "$start v, i = TopK(p, [2], axis=0); y = GatherElements(x, i); return y"
    chose 0 '[1, 0, 0, 2]'
    out_lacks 'means little'
    chose 1 '[0, 2, 1, 0]'
    mkmodel m.onnx "$start v, i = TopK(p, [2], axis=0, sorted=0); y = GatherElements(x, i); return y"
    chose 0 '[0, 2, 1, 0]'
    chose 1 '[0, 1, 1, 0]'
}

# Boxes 0 to 2 are the same, and the others lie apart. All but the last have one score.
test_tied_boxes_may_be_kept_in_any_order_and_in_place_of_each_other() {
    local start='input x: float32[1,1,6]; const table: float32[6,2];
        const b: float32[1,6,4] = [0,0,1,1, 0,0,1,1, 0,0,1,1, 2,2,3,3, 4,4,5,5, 6,6,7,7];
        const s: float32[6] = [0.9, 0.9, 0.9, 0.9, 0.9, 0.5]; z = Mul(x, 0.0); p = Add(s, z);'
    local kept='rows = NonMaxSuppression(b, p, [9], [0.5]); i = Gather(rows, 2, axis=1); y = Gather(table, i);'
    local after='i = Reshape(%s, [4, 1]); rows = Mul(i, [0, 0, 1]); y = Gather(table, %s); return rows, y'
    mkmodel m.onnx "$start $kept return rows, y"
    chose 0 '[4, 2, 3, 5]'
    out_lacks 'means little'
    chose 1 '[4, 2, 3, 5]' '[4, 0, 3, 5]'
    chose 1 '[0, 2, 3, 5]'
    chose 1 '[0, 3, 5, 4]'

    start=${start/0.9, 0.9, 0.9/0.9, 0.2, 0.2} after='i = Identity(%s); y = Gather(table, %s); return y'
    mkmodel m.onnx "$start $kept return y"
    chose 0 '[4, 0, 3, 5]'
    chose 1 '[0, 3, 5, 4]'
}

test_a_wrong_kernel_is_the_culprit_in_few_runs() {
    mkmodel m.onnx "$NET"
    expect 1 modelrepo verify m.onnx --runner "echo >>runs; $(standin_for wrong=Abs)" --json
    json_is '.cases[0] | [.verdict, .culprit]' '["wrong","d"]'
    equal "$(wc -l <runs)" 4
    expect 0 modelrepo reduce m.onnx --runner "$(standin_for wrong=Abs)" -o bug --json
    json_is .culprit d
    expect 1 modelrepo verify bug --runner "$(standin_for wrong=Abs)"
    out_has 'culprit: d (Abs)'
}

test_a_fixed_tolerance_runs_a_command_once_and_a_crash_gets_a_verdict() {
    mkmodel m.onnx "$NET"
    modelrepo import m.onnx --target none --record
    expect 1 modelrepo verify --runner "echo >>once; $(standin_for wrong=Abs)" --json
    json_is '.cases[0] | [.verdict, .culprit]' '["wrong",null]'
    equal "$(wc -l <once)" 1
    expect 1 modelrepo verify --runner "$(standin_for wrong=Abs)"
    out_has '--tolerance measured looks for the culprit'
    expect 1 modelrepo verify --runner "$(standin_for wrong=Abs)" --tolerance measured --json
    json_is '.cases[0] | [.verdict, .culprit]' '["wrong","d"]'
    expect 1 modelrepo verify --json --resident --runner "echo 'modelrepo: ready'
        while read -r m i o _; do standin wrong=Abs \$m \$i \$o; echo 'modelrepo: ok'; done"
    json_is '.cases[0].culprit' d
    expect 0 modelrepo verify --runner "echo >>runs; $(standin_for wrong=Abs)" --atol 1e9 --json
    equal "$(wc -l <runs)" 1
    expect 1 modelrepo verify --runner 'false {model}' --json
    json_is '.cases[0] | [.verdict, .noise_ratio, .culprit]' '["wrong","inf",null]'
}

# The runner's Sub goes wrong in any model that also has a Mul.
test_the_pair_that_shares_a_weight_is_named() {
    local start='input x: float32[8]; const v: float32[8]; const w: float32[8];' body
    local runner="f=; grep -q Mul {model} && f=wrong=Sub; standin \"\$f\" {model} {inputs} {outputs}"
    for body in 'a = Mul(x, w); b = Add(a, v); y = Sub(b, w); z = Add(y, v); return z' \
        'a = Mul(x, w); y = Sub(a, w); return y'; do
        mkmodel m.onnx "$start $body"
        expect 1 modelrepo verify m.onnx --runner "$runner"
        out_has 'y (Sub) is right alone, and wrong beside a (Mul), which shares its weight w'
        out_has 'modelrepo reduce'
    done
    mkmodel m.onnx "$start a = Mul(x, w); y = Sub(a, v); z = Add(y, v); return z"
    expect 1 modelrepo verify m.onnx --runner "$runner"
    out_lacks 'shares its weight'
}

test_the_victim_of_an_overwrite_is_no_culprit() {
    mkmodel m.onnx 'input x: float32[8]; a = Neg(x); b = Exp(x); return a, b'
    expect 1 modelrepo verify m.onnx --json \
        --runner 'modelrepo run {model} --emulate --inputs {inputs} -o {outputs}' --io npz
    json_is '.cases[0] | [.verdict, .culprit]' '["wrong",null]'
    out_has 'is right alone, and wrong beside other nodes'
    out_has 'modelrepo reduce'
}

test_a_sharing_bug_is_left_to_reduce() {
    local runner
    runner=$(standin_for 'overwrite=PRelu spare=outputs,inputs')
    expect 1 modelrepo verify "$EXAMPLE" --runner "$runner"
    out_has 'every layer is right alone'
    out_lacks culprit
    expect 0 bash -c "$(sed -n 's/.*same inputs: //p' "$OUT")"
    out_has 'overwrites /backbone/Conv_output_0'
}

test_layers_that_did_not_run_are_not_called_right() {
    mkmodel m.onnx "$NET"
    outputs_of o.npz "${NET/Neg/Abs}"
    expect 1 modelrepo verify m.onnx --runner 'cp o.npz {outputs}'
    out_has 'could not be run apart'
    out_lacks 'right alone'
}

test_recorded_layers_blame_the_node_that_changed() {
    local start='input x: float32[4,8]; const w: float32[8,8];'
    mkmodel m.onnx "$start c = MatMul(x, w); a = Relu(c); y = Mul(a, 2.0); return y"
    modelrepo import m.onnx --target none
    modelrepo record m --layers
    mkmodel m.onnx "$start a = MatMul(x, w); q = QuantizeLinear(a, 0.05); r = DequantizeLinear(q, 0.05);
                    y = Mul(r, 3.0); return y"
    modelrepo import m.onnx --target none
    expect 1 modelrepo verify --atol 0.2 --json
    json_is '.cases[0].culprit' y
}

test_real_float16_is_told_from_a_fault_of_its_size() {
    needs_peers
    local altered="$PYTHON $ROOT/tests/peers/altered_runtime.py" type
    mkmodel m.onnx "$NET"
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo verify m.onnx --runtime onnxruntime
    for type in float16 bfloat16; do
        expect 1 modelrepo verify m.onnx --resident --runner "$altered $type"
        out_has reduced-precision
        out_has "--precision $type"
    done
    expect 1 modelrepo verify m.onnx --resident --runner "$altered half-scaled w2 1.0005" --json
    json_is '.cases[0] | [.verdict, .culprit]' '["wrong","c"]'

    mkmodel m.onnx 'input x: float32[4096,8]; const w: float32[8,8]; s = MatMul(x, w); t = Add(s, 9.5);
                    y = ArgMax(t, axis=1); return y'
    expect 1 modelrepo verify m.onnx --resident --runner "$altered float16"
    out_has reduced-precision

    mkmodel m.onnx 'input x: float32[8,4]; const w: float32[4,4]; const m: float32[4] = [0, 0, 0, -3e38];
                    s = MatMul(x, w); t = Add(s, m); y = Softmax(t); return y'
    expect 1 modelrepo verify m.onnx --resident --runner "$altered float16"
    out_has reduced-precision
}

test_pytorch_may_break_the_ties_of_topk_and_sort_its_own_way() {
    needs_peers
    "$TORCH_PYTHON" - <<'END'
import numpy as np, torch
class Ranks(torch.nn.Module):
    def forward(self, x):
        return *torch.topk(x, 2, dim=0), *torch.sort(x, dim=0), *torch.topk(x[0, 0], 1)
x = torch.tensor([[5.0, 1], [5, 2], [5, 3]])
torch.export.save(torch.export.export(Ranks(), (x,)), "m.pt2")
for name, best in ("tied", [[2, 2], [1, 1]]), ("wrong", [[2, 1], [1, 2]]):
    y = [t.numpy() for t in Ranks()(x)]
    y[1], y[3] = np.array(best), np.array([[2, 0], [0, 1], [1, 2]])
    np.savez(name, *y)
np.save("x", x.numpy())
END
    expect 0 modelrepo verify m.pt2 --inputs x.npy --outputs tied.npz
    out_has 'tied scores'
    expect 1 modelrepo verify m.pt2 --inputs x.npy --outputs wrong.npz
}

# Two products of 255 and 127 exceed the 16 bits in which AVX2 adds them. Other CPUs get it right.
test_real_saturation_is_named_if_this_cpu_has_it() {
    needs_peers
    export MODELREPO_PYTHON=$PYTHON
    "$PYTHON" - <<'END'
import numpy as np, onnx, onnxruntime, pathlib
model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    g (uint8[4,32] x) => (uint8[4,16] y) <float s = {1}, float ys = {5000}, uint8 z = {0}, int8 wz = {0}>
    { y = QLinearMatMul(x, s, z, w, s, wz, ys, z) }""")
model.graph.initializer.append(onnx.numpy_helper.from_array(np.full([32, 16], 127, np.int8), "w"))
onnx.save(model, "m.onnx")
x = np.full([4, 32], 255, np.uint8)
np.save("x.npy", x)
if (onnxruntime.InferenceSession("m.onnx").run(None, {"x": x})[0] != 207).any():
    pathlib.Path("saturates").touch()
END
    local words=(modelrepo verify m.onnx --inputs x.npy --runtime onnxruntime)
    if [[ -e saturates ]]; then
        expect 1 "${words[@]}"
        out_has 'passes with: --runtime-option session.x64quantprecision=1'
        out_lacks reduce
        words+=(--runtime-option session.x64quantprecision=1)
    fi
    expect 0 "${words[@]}"
    out_lacks saturate
}

# So that the message is tested on any CPU, a module in the runtime's place spoils its results.
test_saturation_is_confirmed_with_its_option() {
    needs_peers
    mkdir fake
    cat >fake/sitecustomize.py <<'END'
import os, onnxruntime
class Session(onnxruntime.InferenceSession):
    def run(self, names, inputs):
        try:
            self.get_session_options().get_session_config_entry("session.x64quantprecision")
            return super().run(names, inputs)
        except RuntimeError:
            return [y + float(os.environ["SPOILT_BY"]) for y in super().run(names, inputs)]
onnxruntime.InferenceSession = Session
END
    export PYTHONPATH=$PWD/fake MODELREPO_PYTHON=$PYTHON
    mkmodel m.onnx 'input x: float32[64]; q = QuantizeLinear(x, 0.02); y = DequantizeLinear(q, 0.02); return y'
    SPOILT_BY=1 expect 1 modelrepo verify m.onnx --runtime onnxruntime --json
    out_has 'passes with: --runtime-option session.x64quantprecision=1'
    # The ratio grows with the error, so this one is within the limit, but only just.
    SPOILT_BY=$(jq '2.5 / .cases[0].noise_ratio' "$OUT") expect 1 modelrepo verify m.onnx --runtime onnxruntime
    out_has 'half the error with: --runtime-option session.x64quantprecision=1'
    expect 0 modelrepo verify m.onnx --runtime onnxruntime --runtime-option session.x64quantprecision=1
}

run_tests
