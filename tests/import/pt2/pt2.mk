# make aten-aliasing holds check to what every operator of the installed PyTorch writes and views.

.PHONY: aten-aliasing

aten-aliasing: $(PROGRAM)
	@$(TORCH_PYTHON) -B tests/import/pt2/aliasing.py $<

test-full: aten-aliasing

FUZZ_SEEDS_pt2 = tests/data/pt2/*/model.pt2
