# shellcheck shell=bash
# Fills the store that is saved, and from which the saved remote is pushed.

modelrepo import two_branch.onnx output_reused.sadl view_chain.tflite expand_write.pt2 --fix --record
modelrepo record two_branch --case layered --seed 1 --layers
modelrepo record two_branch --case given --inputs input.npy --outputs output.npy --atol 1e-4
modelrepo tag two_branch@stable two_branch:1
modelrepo tag two_branch@stable two_branch:2
modelrepo tag view_chain@original view_chain:1
modelrepo extract two_branch --name branch --nodes /backbone/Conv,/branch_two/Conv
modelrepo record branch
modelrepo target add edge.json
modelrepo target add every_key.json
modelrepo import chain_edited.onnx --name chain
modelrepo import chain.onnx --dim N=2 --target edge --record
modelrepo optimize chain
modelrepo rm chain:1
modelrepo import every_key.onnx --target all-keys
modelrepo check two_branch:1 --target none
modelrepo verify
