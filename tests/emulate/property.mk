# The property test at full length, with every graph rewritten.

.PHONY: property-sweep

SWEEP ?= 100000

test-full: property-sweep
property-sweep: $(BUILD)/tests/emulate/test_property
	$< 0 $(SWEEP) 1
