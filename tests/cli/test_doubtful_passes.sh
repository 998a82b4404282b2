#!/usr/bin/env bash
# Where noise would hide a fault in the outputs, a runtime's layers are judged one by one.
source "$(dirname "$0")/../support/lib.sh"

# y is rounded to whole numbers on its way through 2^23, which buries what the first nodes do.
BURY='t = Add(a, 8388608.5); y = Sub(t, 8388608.5); return y'

test_a_wrong_layer_fails_however_noisy_the_outputs() {
    mkmodel m.onnx "input x: float32[64]; a = Tanh(x); $BURY"
    mkmodel same.onnx "input x: float32[64]; u = Tanh(x); a = Add(u, 0.4); $BURY"
    modelrepo run same.onnx --target none -o near.npz >/dev/null
    expect 0 modelrepo verify m.onnx --outputs near.npz
    out_has 'a pass means little'

    expect 1 modelrepo verify m.onnx --runner 'standin wrong=Tanh {model} {inputs} {outputs}' --json
    json_is '.cases[0] | [.verdict, .culprit, .noise_ratio < 3]' '["wrong","a",true]'
    out_lacks 'means little'
}

test_right_layers_are_counted_and_a_runner_need_not_cope_with_them() {
    mkmodel m.onnx "input x: float32[64]; a = Tanh(x); $BURY"
    mkmodel near.onnx "input x: float32[64]; u = Tanh(x); a = Add(u, 0.4); $BURY"
    local whole='modelrepo run near.onnx --target none --inputs {inputs} -o {outputs}'
    expect 0 modelrepo verify m.onnx --runner \
        "if cmp -s {model} m.onnx; then $whole; else standin '' {model} {inputs} {outputs}; fi"
    out_has 'a pass means little'
    out_has '3 of 3 layers show no fault'
    expect 0 modelrepo verify m.onnx --runner "$whole # {model}"
    out_has 'a pass means little'
    out_has '3 of 3 layers could not be run apart'
}

# with_parts COMMAND: a runner that is near for m.onnx, and runs COMMAND for any part of it.
with_parts() {
    echo "if cmp -s {model} m.onnx; then modelrepo run near.onnx --target none --inputs {inputs} \
          -o {outputs}; else $1; fi"
}

test_a_rough_layer_overturns_no_pass() {
    local start='input x: float32[64]; b = Mul(x, 1000.5);'
    mkmodel m.onnx "$start a = Tanh(b); $BURY"
    mkmodel near.onnx "$start u = Tanh(b); a = Add(u, 0.9); $BURY"
    expect 0 modelrepo verify m.onnx --runner "$(with_parts 'standin wrong=Mul {model} {inputs} {outputs}')"
    out_has '4 of 4 layers show no fault'
}

test_a_runner_that_ignores_its_model_is_not_blamed() {
    local rest='t = Add(a, 8388608.5); u = Sub(t, 8388608.5); y = Add(u, x); return y'
    mkmodel m.onnx "input x: float32[64]; a = Tanh(x); $rest"
    mkmodel near.onnx "input x: float32[64]; a = Add(x, 0.4); $rest"
    expect 0 modelrepo verify m.onnx --runner \
        'modelrepo run near.onnx --target none --seed 0 -o {outputs} # {model}'
    out_has '0 of 4 layers show no fault'
}

test_a_pass_waits_for_one_time_out_only() {
    mkmodel m.onnx "input x: float32[64]; a = Tanh(x); $BURY"
    mkmodel near.onnx "input x: float32[64]; u = Tanh(x); a = Add(u, 0.4); $BURY"
    expect 0 modelrepo verify m.onnx --timeout 5 --runner "$(with_parts 'echo >>hangs; sleep 60')"
    out_has '3 of 3 layers could not be run apart: the runner ran past its time-out'
    equal "$(wc -l <hangs)" 1
}

test_random_numbers_overturn_no_pass() {
    needs_peers
    mkmodel m.onnx "input x: float32[64]; a = RandomUniformLike(x, high=2.0); $BURY"
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo verify m.onnx --runtime onnxruntime
    out_has 'a (RandomUniformLike) differs there'
}

test_complex_numbers_stay_inside_a_layer() {
    needs_peers
    needs_samples
    local yamnet=$SAMPLES/published/yamnet
    MODELREPO_PYTHON=$PYTHON expect 0 modelrepo verify "$yamnet/model.tflite" --runtime litert \
        --inputs "$yamnet/inputs.npz"
    out_has '43 of 43 layers show no fault'
}

# As in test_noise.sh, a module in the runtime's place spoils its results on any CPU.
test_saturation_in_a_layer_is_named() {
    needs_peers
    mkdir fake
    cat >fake/sitecustomize.py <<'END'
import onnxruntime
class Session(onnxruntime.InferenceSession):
    def run(self, names, inputs):
        try:
            self.get_session_options().get_session_config_entry("session.x64quantprecision")
            return super().run(names, inputs)
        except RuntimeError:
            return [y // 2 if y.dtype == 'int32' else y * 1.000001 if y.dtype == 'float32' else y
                    for y in super().run(names, inputs)]
onnxruntime.InferenceSession = Session
END
    export PYTHONPATH=$PWD/fake MODELREPO_PYTHON=$PYTHON
    mkmodel m.onnx "input x: float32[8,8]; q = QuantizeLinear(x, 0.02); s = MatMulInteger(q, q);
                    f = Cast(s, to=1); a = Mul(f, 0.0004); $BURY"
    expect 1 modelrepo verify m.onnx --runtime onnxruntime
    out_has 'culprit: s (MatMulInteger)'
    out_has 'gets that layer right with: --runtime-option session.x64quantprecision=1'
}

run_tests
