# shellcheck shell=bash
# Fills the store that is saved, and from which the saved remote is pushed, with what format 2 added.

modelrepo import stale.onnx --dim N=2 --fix --record
modelrepo import fork.pte --fix --record
modelrepo import counter.tflite custom.onnx
modelrepo import sum.onnx --target none
modelrepo target add new_keys.json
modelrepo import new_keys.onnx --target new-keys
modelrepo check sum --target inplace || (($? == 1))

mkdir samples
for seed in 1 2; do modelrepo run stale --seed "$seed" --save-inputs "samples/$seed.npy"; done
modelrepo record stale --case set --inputs samples --tolerance measured
modelrepo record stale --case half --precision float16
modelrepo record stale --case removed
modelrepo case rm stale removed
modelrepo record sum --case steps --seed 1 --state 'present_*=past_*' --steps 3
modelrepo case set sum steps --output y --rtol 0.25 --atol 0.5
modelrepo record counter --case down --inputs counter.r.npy --signature subtract --steps 3
modelrepo tag stale@stable stale:2

# The latest version does not have the highest number.
modelrepo import chain.onnx --dim N=2 --record
modelrepo import chain_edited.onnx --name chain --dim N=2
modelrepo push elsewhere chain:1 --latest

modelrepo verify
modelrepo verify chain --atol 1
MODE=--emulate modelrepo verify stale:1 --case set --runner ./resident --resident || (($? == 1))
