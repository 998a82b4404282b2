# shellcheck shell=bash
# target probe, against the stand-in runtime of tests/tools.

json target probe --name learnt -o learnt.json \
    --runner "standin 'overwrite=PRelu lacks=Erf wrong=Tanh' {model} {inputs} {outputs}"
value '[.flaws[] | [.op, .effect, .input]]'
plain check two_branch.onnx --target learnt.json
