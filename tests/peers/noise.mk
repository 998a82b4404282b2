# The table of docs/noise.md. MODELS is as for make bench, and NAMES picks some of them. PYTHON needs
# tests/peers/requirements.txt.

.PHONY: noise-ratios

noise-ratios: $(PROGRAM)
	$(needs_models)ORT_DISABLE_TELEMETRY=1 $(PYTHON) tests/peers/noise.py $(PROGRAM) '$(MODELS)' $(NAMES)
