"""Models that ONNX Runtime gets wrong when outputs are bound to the buffers of inputs.

usage: bound_in_ort.py make NAME | bound_in_ort.py error NAME MODEL

`make` writes NAME.onnx. `error` prints by how much MODEL, run with its state bound, differs from
NAME.onnx run with a buffer for each output.
"""

import sys

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort

HEAD = '<ir_version: 10, opset_import: ["" : 17, "com.microsoft" : 1]>'
MODELS = {
    "recurrent": """
        g (float[1,8] x, float[8,8] u, float[1,8] past_h) => (float[1,8] y, float[1,8] present_h) {
            b = MatMul(past_h, u)
            c = Add(x, b)
            present_h = Tanh(c)
            y = Sub(present_h, past_h)
        }""",
    "attention": """
        g (float[1,1,16] q, float[1,1,8] k, float[1,1,8] v, float[1,1,4,8] past_k,
           float[1,1,4,8] past_v, int32[1] last, int32 total)
        => (float[1,1,16] o, float[1,1,4,8] present_k, float[1,1,4,8] present_v, float[1,1,4,8] y) {
            o, present_k, present_v = com.microsoft.GroupQueryAttention
                <num_heads = 2, kv_num_heads = 1> (q, k, v, past_k, past_v, last, total)
            y = Sum(past_v, present_k, present_v)
        }""",
}
LENGTHS = {"last": np.array([3], np.int32), "total": np.array(4, np.int32)}


def largest_error(name: str, path: str) -> float:
    plain = ort.InferenceSession(f"{name}.onnx")
    random = np.random.default_rng(0)
    inputs = {
        i.name: LENGTHS.get(i.name, random.standard_normal(i.shape, np.float32))
        for i in plain.get_inputs()
    }
    expected = plain.run(None, inputs)

    session = ort.InferenceSession(path)
    buffers = {key: ort.OrtValue.ortvalue_from_numpy(a.copy()) for key, a in inputs.items()}
    binding = session.io_binding()
    for key, buffer in buffers.items():
        binding.bind_ortvalue_input(key, buffer)
    for output in plain.get_outputs():
        if output.name.startswith("present_"):
            binding.bind_ortvalue_output(
                output.name, buffers[output.name.replace("present", "past")]
            )
        else:
            binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    actual = binding.copy_outputs_to_cpu()
    return max(float(np.abs(a - b).max()) for a, b in zip(actual, expected, strict=True))


if __name__ == "__main__":
    if sys.argv[1] == "make":
        onnx.save(onnx.parser.parse_model(HEAD + MODELS[sys.argv[2]]), f"{sys.argv[2]}.onnx")
    else:
        print(largest_error(sys.argv[2], sys.argv[3]))
