.PHONY: same-bits-sweep
comma := ,

# Thirty times as many random graphs as `make test` runs.
same-bits-sweep: $(BUILD)/tests/engine/runtime/test_same_bits
	SWEEP=30 $<

test-full: same-bits-sweep

$(BUILD)/tests/engine/runtime/test_no_memory: TEST_LDFLAGS := \
    $(patsubst %,-Wl$(comma)--wrap=%,malloc calloc reallocarray aligned_alloc posix_memalign \
        mr_arena_alloc mr_arena_buffer mr_arena_copy mr_arena_grow)
