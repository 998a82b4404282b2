FUZZ_SEEDS_tflite = tests/data/tflite/*.tflite
FUZZ_SEEDS_recipe = tests/data/tflite/*.recipe
