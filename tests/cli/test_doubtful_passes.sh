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
    out_has '3 of 3 are right'
    expect 0 modelrepo verify m.onnx --runner "$whole # {model}"
    out_has 'a pass means little'
    out_lacks 'are right'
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
            return [y + 1 for y in super().run(names, inputs)]
onnxruntime.InferenceSession = Session
END
    export PYTHONPATH=$PWD/fake MODELREPO_PYTHON=$PYTHON
    mkmodel m.onnx "input x: float32[64]; q = QuantizeLinear(x, 0.02); a = DequantizeLinear(q, 0.02); $BURY"
    expect 1 modelrepo verify m.onnx --runtime onnxruntime
    out_has 'gets that layer right with: --runtime-option session.x64quantprecision=1'
}

run_tests
