FUZZ_SEEDS_sadl = tests/sadl/data/*.sadl
