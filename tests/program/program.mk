.PHONY: same-bits-sweep

# Thirty times as many random graphs as `make test` runs.
same-bits-sweep: $(BUILD)/tests/program/test_same_bits
	SWEEP=30 $<

test-full: same-bits-sweep
