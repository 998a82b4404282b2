# The engine against ONNX Runtime and LiteRT. docs/performance.md says what MODELS and PUBLISHED must
# hold, and what PYTHON needs. BENCH passes options, as in BENCH='--only resnet --rounds 5'.

.PHONY: bench check-models

PUBLISHED ?= $(if $(SAMPLES),$(wildcard $(SAMPLES)/published))

engine_bench = $(PYTHON) tests/bench/engine.py $(PROGRAM) $(if $(MODELS),--models '$(MODELS)') \
    $(if $(PUBLISHED),--published $(PUBLISHED))

bench: $(PROGRAM)
	$(engine_bench) $(BENCH)

check-models: $(PROGRAM)
	$(engine_bench) --check $(BENCH)
