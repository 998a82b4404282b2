# make litert holds TFLite's operators and repaired files to the real interpreter. $(PYTHON) needs
# ai-edge-litert.

.PHONY: litert

litert: $(BUILD)/modelrepo
	@$(PYTHON) -B tests/import/tflite/litert.py $<

test-full: litert

FUZZ_SEEDS_tflite = tests/data/tflite/*.tflite
FUZZ_SEEDS_recipe = tests/data/tflite/*.recipe
