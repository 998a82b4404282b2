# shellcheck shell=bash
# Every command and option, with the words of tests/promises/player.sh.

files='{model} {inputs} {outputs}'
right='modelrepo run {model} --unverified --inputs {inputs} -o {outputs}'
wrong='modelrepo run {model} --emulate --inputs {inputs} -o {outputs}'
hazards='[.hazards[] | [.kind, .node, .op, .tensor, .victim, .reader, .certain]]'

# Usage, and what needs no store
plain --help
plain -h
plain --version
plain check --help
plain no-such-command
plain list --no-such-option
json list
json import missing.onnx
json import edge.json
json check two_branch.onnx --prove --sarif hazards.sarif
value "$hazards"
shows jq -r '.version, .runs[0].results[].ruleId' hazards.sarif
json check two_branch.onnx --target none
json run chain.onnx --dim N=2
value '.outputs[0].shape'
shows target_names
for target in none inplace sadl-v9 sadl tflite acl torch pt2; do
    plain target show "$target"
done
shows test -e models.db

# A target file
json check every_key.onnx --target every_key.json
value "$hazards"
json target show every_key.json

# Where the store is
json import two_branch.onnx
MODELREPO_DB=variable.db plain import chain.onnx
MODELREPO_DB=unused.db plain import chain.onnx --db option.db
shows ls models.db variable.db option.db
shows test -e unused.db

# Default names and targets, in each format
json import output_reused.sadl view_chain.tflite expand_write.pt2 slice_overlap.pt2
mkdir folder && cp two_branch.onnx folder/model.onnx
json import folder/model.onnx --fix --record
json import chain.onnx --name bound --dim N=2 --target edge.json --record
json import dynamic_batch.pt2 --shape input=2,3,8,8 --record
json import chain.onnx --shape x=1,4 --sha256 0000000000000000000000000000000000000000000000000000000000000000
json import chain.onnx --shape x=1,4
rows 'SELECT model, version, format, target, bindings FROM versions'

# The main job, in each format
for file in two_branch.onnx output_reused.sadl view_chain.tflite expand_write.pt2; do
    model=${file%.*}
    json check "$model"
    json show "$model"
    plain run "$model"
    plain record "$model"
    json fix "$model"
    plain check "$model"
    json record "$model"
    json verify "$model"
    json export "$model:1" -o "out_$file"
    shows cmp "$file" "out_$file"
done
for file in two_branch.onnx output_reused.sadl view_chain.tflite; do
    plain export "${file%.*}" --output "fixed_$file"
    plain check "fixed_$file"
done
json export two_branch:9 -o nothing.onnx
plain export two_branch

json check slice_overlap
json check two_branch --rule no_conv.sql
json check two_branch:1 --target none
plain check chain.onnx --dim N=2
plain check chain.onnx --shape x=2,4
plain check
json check missing
json fix two_branch:1 --target sadl-v9 --dry-run
json fix two_branch

json run two_branch --inputs input.npy -o y.npy --threads 1 --timeout 60 --max-memory 512M
json run two_branch --seed 3 --output y.npz --save-inputs x.npz --tensor /backbone/Conv_output_0
json run two_branch --bench 2 --profile
json run two_branch:1
json run two_branch:1 --emulate --inputs input.npy -o damaged.npz
plain run two_branch:1 --unverified
plain run two_branch:1 --target none
plain run chain.onnx --shape x=3,4
plain run two_branch --max-memory 1K
plain run two_branch -o unseeded.npy
plain run two_branch --seed 0 -o seed_0.npy
shows cmp unseeded.npy seed_0.npy

json record two_branch --case given --inputs input.npy --outputs output.npy --rtol 1e-3 --atol 1e-4
json record two_branch --case layered --seed 1 --layers --threads 1 --timeout 60 --max-memory 1G
json record chain --case outside --runner "$right" --io npz
plain record two_branch:1 --case unverified --unverified
plain record two_branch:1 --case elsewhere --target none
plain import chain.onnx --name open
plain record open --dim N=2
plain record open --case shaped --shape x=3,4
rows 'SELECT model, name, rtol, atol FROM cases'

json verify -j 2 --junit junit.xml
shows grep -c '<testcase' junit.xml
json verify two_branch --exact --case default --threads 1 --timeout 60 --max-memory 1G
json verify two_branch --case given --outputs y.npy --rtol 1e-3 --atol 1e-3
json verify two_branch --case given --outputs damaged.npz
json verify two_branch:1 --case layered --emulate
json verify two_branch:1 --case default
json verify chain --runner "$right" --io npz
plain verify chain --runner "$right"
json verify chain --runner "false $files" --io raw
plain verify chain --runner "false $files" --io pb
plain verify two_branch --jobs 2 --shard 1/2
plain verify two_branch:1 --unverified
plain verify two_branch:1 --target none
json verify slice_overlap

json reduce two_branch:1 --runner "$wrong" --io npz --timeout 60 --case default -o bug
json import bug --target none
plain verify bug
plain reduce chain --runner "$right" --output no_bug

# Looking inside
json list
json show custom.onnx
plain show two_branch:1 --dot
plain show chain.onnx --target none --dim N=2
plain show chain.onnx --shape x=2,4
json sql "SELECT 1 AS n, 0.5 AS x, 'a' AS t, NULL AS t"
value .rows
shows modelrepo sql --csv --timeout 5 "SELECT 1 AS n, 'a,b' AS t"
json sql - <no_conv.sql
json sql 'DELETE FROM versions'
json diff two_branch:1 two_branch.onnx --seed 1 --timeout 60
json diff two_branch:1 two_branch:2
json diff chain.onnx chain_edited.onnx --dim N=2
plain diff chain.onnx chain.onnx --shape x=2,4
json report two_branch -o report.html
plain report chain.onnx --output report.html --target none --dim N=2
plain report chain.onnx -o report.html --shape x=2,4

# Rewriting and planning
json optimize two_branch --target none --dry-run
json optimize chain
json optimize two_branch:1
json extract two_branch:1 --name head --from /backbone/Conv_output_0 --to /branch_two/Conv_output_0
json extract two_branch --name branch --nodes /backbone/Conv,/branch_two/Conv
json plan two_branch -o plan.csv
shows head -n 1 plan.csv
json check two_branch --plan plan.csv
json check chain.onnx --dim N=1 --target none --plan overlapping.csv
plain plan chain.onnx --output plan.csv --align 64 --target none --dim N=2
plain plan chain.onnx -o plan.csv --shape x=2,4

# Keeping and sharing
json target add edge.json
json target add every_key.json
json target list
shows target_names
plain check two_branch:1 --target edge
json target show missing
plain target probe --runner "false $files" --io npz --timeout 60 --name broken --output broken.json
json tag two_branch@stable two_branch:2
plain check two_branch@stable
json rm two_branch:2
plain tag two_branch@old two_branch:1
json tag --delete two_branch@old
plain tag two_branch@old two_branch:1
plain tag -d two_branch@old
json log two_branch
json rm branch
json gc
json fsck
json fsck --repair
json push remote two_branch
json pull remote two_branch@stable --db other.db
json pull remote --db other.db
json pull missing --db other.db
plain tag two_branch@both two_branch:1
plain tag two_branch@both two_branch:2 --db other.db
plain push remote two_branch
json pull remote --db other.db
json push remote --db other.db

shows view_columns models.db

# Damage
modelrepo import output_reused.sadl --db damaged.db
LC_ALL=C sed -i 's/conv0_NOT_IN_GRAPH/conv0_NOT_IN_GRAPX/g' damaged.db
json fsck --db damaged.db
