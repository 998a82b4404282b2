# make probe-sweep holds target probe to 20 sets of planted flaws, where make test takes a few.

.PHONY: probe-sweep

probe-sweep: $(BUILD)/tests/verify/probe/test_probe $(TEST_TOOLS)
	BUILD='$(abspath $(BUILD))' PROBE_SETS=20 $<

test-full: probe-sweep
