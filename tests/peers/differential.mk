# make differential holds the engine to ONNX Runtime on random nodes. $(PYTHON) needs onnx and
# onnxruntime. DIFFERENTIAL='--only pad --count 5000' passes options on.

.PHONY: differential

differential: $(CONFORMANCE)
	@$(PYTHON) -B tests/peers/differential.py $< $(DIFFERENTIAL)

test-full: differential
