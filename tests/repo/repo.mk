# make test-faults fails every file operation and every allocation of ours in turn, and FAULTS of
# SQLite's many allocations for each job. FAULTS=0 takes all of those too.
.PHONY: test-faults

FAULTS ?= 1000

$(BUILD)/tests/repo/test_faults: TEST_LDFLAGS := \
    -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc,--wrap=posix_memalign

test-faults: $(BUILD)/tests/repo/test_faults
	FAULTS=$(FAULTS) $<

test-full: test-faults
