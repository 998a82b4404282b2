# make bench-analysis [PYTHON=...] [MODELS=DIR] [ONLY=scaling|fans|loading|crowding|plans]
# The Python needs onnx and onnxruntime.

.PHONY: bench-analysis

bench-analysis: $(PROGRAM)
	$(PYTHON) tests/bench/analysis.py $(PROGRAM) \
	    $(if $(MODELS),--models '$(MODELS)') $(if $(ONLY),--only $(ONLY))
