FUZZ_SEEDS_tflite = tests/data/tflite/*.tflite tests/data/tflite/*.seed
FUZZ_SEEDS_recipe = tests/data/tflite/*.recipe
