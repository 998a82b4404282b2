# The table of docs/noise.md. MODELS is as for make bench, and NAMES picks some of them. PYTHON needs
# tests/peers/requirements.txt.

.PHONY: noise-ratios noise-published

noise-ratios: $(PROGRAM)
	$(needs_models)ORT_DISABLE_TELEMETRY=1 $(PYTHON) -B tests/peers/noise.py $(PROGRAM) '$(MODELS)' $(NAMES)

# Its rows for published models, which downloads 640 MB. EXPORT_PYTHON needs torch, torchvision,
# transformers and onnx, and test-full includes this when it is set.
NOISE_EXPORTS ?= $(BUILD)/noise-exports

noise-published: $(PROGRAM)
	$(if $(SAMPLES),,$(error set SAMPLES to a folder with onnx/silero_vad/model.onnx))
	@HF_HUB_DISABLE_TELEMETRY=1 $(or $(EXPORT_PYTHON),python3) -B tests/peers/export_published.py '$(NOISE_EXPORTS)'
	@ORT_DISABLE_TELEMETRY=1 $(PYTHON) -B tests/peers/noise_published.py $< '$(NOISE_EXPORTS)' \
	    '$(SAMPLES)/onnx/silero_vad/model.onnx'

test-full: $(if $(EXPORT_PYTHON),noise-published)
