# make litert holds TFLite's operators and repaired files to the real interpreter. $(PYTHON) needs
# ai-edge-litert.

.PHONY: litert

litert: $(BUILD)/modelrepo
	@$(PYTHON) -B tests/tflite/litert.py $<

test-full: litert

FUZZ_SEEDS_tflite = tests/tflite/data/*.tflite
FUZZ_SEEDS_recipe = tests/tflite/data/*.recipe
