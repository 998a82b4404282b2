WRAPPED_ALLOCATORS := malloc calloc realloc mr_arena_alloc mr_arena_copy mr_arena_string mr_arena_grow

$(BUILD)/tests/import/test_no_memory: TEST_LDFLAGS := $(WRAPPED_ALLOCATORS:%=-Xlinker --wrap=%)
