# The engine against ONNX Runtime. docs/performance.md says what MODELS must hold; PYTHON needs
# numpy and onnxruntime. BENCH passes options, as in BENCH='--only resnet --rounds 5'.

.PHONY: bench check-models

needs_models = $(if $(MODELS),,$(error set MODELS to a folder of models; see docs/performance.md))

bench: $(PROGRAM)
	$(needs_models)$(PYTHON) tests/bench/engine.py $(PROGRAM) '$(MODELS)' $(BENCH)

check-models: $(PROGRAM)
	$(needs_models)$(PYTHON) tests/bench/engine.py $(PROGRAM) '$(MODELS)' --check $(BENCH)
