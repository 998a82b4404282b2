# make pte-sweep   holds check and fix to ExecuTorch on random programs; PTE_COUNT=20 draws fewer.

.PHONY: pte-sweep

PTE_COUNT ?= 200

pte-sweep: $(PROGRAM)
	@$(TORCH_PYTHON) -B tests/import/pte/sweep.py $< $(BUILD)/pte-programs $(PTE_COUNT)

test-full: pte-sweep

FUZZ_SEEDS_pte = tests/data/pte/*/model.pte
