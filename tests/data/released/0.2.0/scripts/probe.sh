# shellcheck shell=bash
# What needs a runtime with planted flaws: the stand-in of tests/tools.

flawed() { echo "standin '$1' {model} {inputs} {outputs}"; }

json verify stale.onnx --dim N=2 --runner "$(flawed wrong=Relu)"
value '[.cases[] | [.verdict, .culprit]]'

json hunt --runner "$(flawed overwrite=Relu)" --io pb --graphs 12 --seed 0 --timeout 60 -o bugs
value '[.bugs[].cure] | unique'
plain check stale.onnx --dim N=2 --target bugs/target.json
json hunt --runner ./resident --resident --graphs 1 --seconds 600 --output no_bugs
value '[.graphs, .bugs]'
MODELREPO_PYTHON=./resident plain hunt --runtime onnxruntime --runtime-option key=value --graphs 1 \
    -o none_either

# A whole probe is slow, and 0.1.0 plays one. These show that the options reach the runtime.
MODE=refuse plain target probe --runner ./resident --resident --name none_right -o none_right.json
shows jq -c .options request.json
MODE=refuse MODELREPO_PYTHON=./resident plain target probe --runtime onnxruntime \
    --runtime-option probed=yes --name none_right -o none_right.json
shows jq -c .options request.json
