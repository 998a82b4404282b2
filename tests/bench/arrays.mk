# make bench-arrays shows how commands scale with a model's inputs and outputs. It needs onnx in
# $(PYTHON).
.PHONY: bench-arrays

bench-arrays: $(PROGRAM)
	@$(PYTHON) -B tests/bench/arrays.py $<
