# The property test at full length. REWRITE_EVERY=1 rewrites every graph, and takes ten times as long.

.PHONY: property-sweep

SWEEP ?= 100000
REWRITE_EVERY ?= 23

test-full: property-sweep
property-sweep: $(BUILD)/tests/verify/emulate/test_property
	$< 0 $(SWEEP) $(REWRITE_EVERY)
