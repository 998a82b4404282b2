FUZZ_SEEDS_sadl = tests/data/sadl/*.sadl
