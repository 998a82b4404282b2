# shellcheck shell=bash
# The commands, options and keys that 0.2.0 added, with the words of tests/promises/player.sh.

hazards='[.hazards[] | [.kind, .node, .op, .tensor, .victim, .reader, .certain]]'
verdicts='[.cases[] | [.name, .passed, .verdict, .culprit, .samples, .wrong_sample]]'
runtime_names() { modelrepo runtimes --json | jq -r '.runtimes[] | .name + " " + .formats[]'; }

# No real runtime is needed, since ./resident stands in for each.
export MODELREPO_PYTHON=./resident
mkdir samples photos
for seed in 1 2; do
    modelrepo run chain.onnx --dim N=2 --seed "$seed" --save-inputs "samples/$seed.npy"
    modelrepo run two_branch.onnx --unverified --seed "$seed" --save-inputs "photos/$seed.npy"
done

# Targets
shows target_names
json check new_keys.onnx --target new_keys.json
value "$hazards"
json target show new_keys.json
json check tied.onnx --target openvino
value "$hazards"
MODELREPO_TARGET=none plain check two_branch.onnx
MODELREPO_TARGET=none plain import two_branch.onnx --name plain --record
plain plan branches.onnx --target none -o in_order.csv
plain check branches.onnx --target any_order.json --plan in_order.csv
plain check branches.onnx --target planned.json --plan in_order.csv
plain import stale.onnx --dim N=2 --target max_copy.json --fix
plain export stale -o max_copy.onnx
shows grep -caw Max max_copy.onnx

# ExecuTorch, plans in a file, and what was not checked
json import fork.pte planned_badly.tflite second_signature.tflite counter.tflite custom.onnx
json check fork
value "$hazards"
json fix fork
json export fork -o fixed.pte
plain check fixed.pte
plain verify fixed.pte --inputs fork_inputs.npz --outputs fork_eager.npz
json check planned_badly --prove
value '[.hazards[].kind] | unique'
json check second_signature
json check custom
json report fork:1 custom.onnx -o report.html
json import two_branch.onnx chain.onnx sum.onnx --fix --record
modelrepo import stale.onnx --name open
plain fix open:1 --dim N=2
plain fix open:1 --shape x=3,4
rows "SELECT model, version, format, target, bindings FROM versions WHERE model IN ('fork', 'open')"

# Data sets, steps and signatures
json run chain --inputs samples
value .samples
json run sum --seed 1 --state 'present_*=past_*' --steps 3 -o last.npz
json run counter --inputs counter.r.npy --signature subtract --steps 3
value '.outputs[0] | [.min, .max] | map(floor)'
json show counter
value .entries
json show sum --dot
json record chain --case set --inputs samples
json record sum --case steps --seed 1 --state present_sum=past_sum --steps 3
json record counter --case down --inputs counter.r.npy --signature subtract --steps 3
json verify counter --signature subtract
value "$verdicts"
json verify sum.onnx --seed 1 --state present_sum=past_sum --steps 3 --runner ./resident --resident
value "$verdicts"
shows jq -r '.inputs[], .outputs[] | .name + " " + .dtype' request.json
MODE=--signature=subtract plain record counter --case asked --inputs counter.r.npy \
    --signature subtract --steps 2 --runner ./resident --resident
shows jq -c '[.step, .signature, .options]' request.json
plain case rm counter asked
json diff chain.onnx chain_edited.onnx --dim N=2 --inputs samples
value '[.samples, .worst_node]'
json diff two_branch:1 two_branch:2 --inputs photos --min-sqnr 60 --min-top1 1
plain diff chain.onnx chain_edited.onnx --dim N=2 --inputs samples --min-sqnr 200

# Noise or bug
json verify two_branch.onnx --inputs input.npy --outputs output.npy
value "$verdicts"
json verify two_branch.onnx --inputs input.npy --outputs output_float16.npy
value "$verdicts"
json verify two_branch.onnx --inputs input.npy --outputs output_float16.npy --precision float16
plain verify two_branch.onnx --inputs input.npy --outputs output_float16.npy --tolerance fixed
MODE=--emulate json verify two_branch.onnx --inputs photos --runner ./resident --resident
value '[.cases[] | [.verdict, .samples, .wrong_sample]]'
plain verify chain.onnx --shape x=2,4 --runtime onnxruntime --runtime-option key=value
shows jq -c .options request.json
json record two_branch --case measured --tolerance measured --precision bfloat16
json record chain --case theirs --runtime onnxruntime --runtime-option key=value
plain record chain --case resident --runner ./resident --resident
json verify two_branch --case default --atol 1
json runtimes
MODELREPO_PYTHON=false json runtimes
MODELREPO_PYTHON=false shows runtime_names

MODE=--emulate json reduce two_branch.onnx --runner ./resident --resident --inputs input.npy \
    --tolerance measured --precision float32 --runs 100 --seconds 600 -o bug
value '[.culprit, .cause, .cure, .symptom_kind, .rounding, .unfinished]'
MODE=--emulate plain reduce stale.onnx --runtime onnxruntime --runtime-option key=value \
    --dim N=2 --seed 1 --rtol 1e-3 --atol 1e-3 -o small_bug
MODE=--emulate plain reduce stale.onnx --runtime onnxruntime --shape x=2,4 -o shaped_bug

# Cases
json case set two_branch default --rtol 1e-3 --atol 1e-4
json case set sum steps --output y --atol 0.5
plain case set chain set --tolerance measured --precision float16
json case list
json case list sum
value '[.cases[] | [.name, .samples, .state, .output_tolerances, .tolerance]]'
json case export two_branch default -o case.npz
plain verify two_branch --case default --outputs case.npz
json case rm chain resident
json case rm chain missing
rows "SELECT model, name, tolerance, precision, output_tolerances, samples, state, stepped, signature
    FROM cases WHERE name <> 'default'"
rows 'SELECT model, case_name, passed, override, verdict, wrong_sample, culprit, doubtful FROM results'
rows 'SELECT model, version, own_target, kind, hazards FROM unchecked'
shows view_columns models.db unchecked cases results

# Sharing
json push remote two_branch:1 --latest
rows "SELECT version FROM versions WHERE latest AND model = 'two_branch'"
modelrepo import chain_edited.onnx --name two_branch --db other.db
json pull remote --db other.db
value '.forks | length'

# Another model under the same name draws a warning.
mkdir other && cp sum.onnx other/chain.onnx
json import other/chain.onnx
