.PHONY: test-faults

$(BUILD)/tests/repo/test_faults: TEST_LDFLAGS := \
    -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc

test-faults: $(BUILD)/tests/repo/test_faults
	EVERY_FAULT=1 $<

test-full: test-faults
