# make check-torch TORCH_PYTHON=PROGRAM compares the engine with the PyTorch that is installed there.

.PHONY: check-torch

FUZZ_SEEDS_pt2 = tests/data/pt2/*/model.pt2
TORCH_PYTHON ?= python3

check-torch: all
	$(TORCH_PYTHON) tests/import/pt2/against_torch.py '$(BUILD)/pt2-exports'
	@BUILD='$(abspath $(BUILD))' PT2_EXPORTS='$(abspath $(BUILD))/pt2-exports' \
	    tests/run.sh tests/import/pt2/test_pt2.sh
