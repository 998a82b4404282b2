FUZZ_SEEDS_pt2 = tests/data/pt2/*/model.pt2
