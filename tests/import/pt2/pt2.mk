# make aten-aliasing  holds check to what every operator of the installed PyTorch writes and views.
# make core-aten      holds the engine to PyTorch on drawn calls; CORE_ATEN='50 conv' draws more.

.PHONY: aten-aliasing core-aten

CORE_ATEN ?= 5

core-aten: $(PROGRAM)
	@$(TORCH_PYTHON) -B tests/import/pt2/core_aten.py $< $(CORE_ATEN)

aten-aliasing: $(PROGRAM)
	@$(TORCH_PYTHON) -B tests/import/pt2/aliasing.py $<

test-full: aten-aliasing core-aten

FUZZ_SEEDS_pt2 = tests/data/pt2/*/model.pt2
