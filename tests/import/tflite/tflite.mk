FUZZ_SEEDS_tflite = tests/data/tflite/*.tflite tests/data/tflite/*.seed
FUZZ_SEEDS_recipe = tests/data/tflite/*.recipe

# make micro-sweep   holds check and fix to TFLite Micro on random offline memory plans.
.PHONY: micro-sweep
micro-sweep: $(PROGRAM)
	@$(PYTHON) -B tests/import/tflite/micro.py $< 200

test-full: micro-sweep
