# make differential holds the engine to ONNX Runtime on random nodes. $(PYTHON) needs onnx and
# onnxruntime. DIFFERENTIAL='--only pad --count 5000' passes options on.

.PHONY: differential pretrained speech

differential: $(CONFORMANCE)
	@$(PYTHON) -B tests/peers/differential.py $< $(DIFFERENTIAL)

test-full: differential

# Not part of test-full, since it downloads 90 MB each time.
pretrained: $(PROGRAM)
	@$(PYTHON) -B tests/peers/pretrained.py $<

# Nor is this, which downloads 390 MB.
speech: $(PROGRAM)
	@ORT_DISABLE_TELEMETRY=1 $(PYTHON) -B tests/peers/speech.py $<

# Nor is this, which downloads 150 MB. $(TORCH_PYTHON) needs transformers.
.PHONY: whisper
whisper: $(PROGRAM)
	@$(TORCH_PYTHON) -B tests/peers/whisper.py $<
