# The long checks of the kernels, which are part of test-full.
#
# make test-neon       builds the engine for 64-bit Arm and holds it to the pinned digests under
#                      qemu. It needs gcc-aarch64-linux-gnu, qemu-user and libsleef-dev:arm64; the
#                      last may instead be unpacked, with libsleef3:arm64, under ARM64_ROOT.
# make test-functions  checks exp, tanh, erf and their kin on 2^23 floats;
#                      FUNCTION_SWEEP=65536 takes all.

.PHONY: test-neon test-functions

ARM64_CC ?= aarch64-linux-gnu-gcc
ARM64_RUN ?= qemu-aarch64 -L /usr/aarch64-linux-gnu
ARM64_LIB = $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu
FUNCTION_SWEEP ?= 128

# The engine uses neither OpenSSL nor Jansson, so the Arm build goes without them.
$(BUILD)/engine-digests: $(call objects,tests/tools/digests.c tests/support/graph_text.c) \
    $(filter-out %/base/sha256.o %/base/json.o, \
        $(filter $(BUILD)/obj/base/% $(BUILD)/obj/engine/%,$(LIB_OBJECTS)))
	$(call say,LINK) $(LINK) -o $@ $^ -lsleef -lm

test-neon:
	@$(MAKE) --no-print-directory BUILD='$(BUILD)/arm64' CC='$(ARM64_CC)' SANITIZE= CFLAGS=-O2 \
	    CPPFLAGS='-idirafter $(ARM64_ROOT)/usr/include/aarch64-linux-gnu' \
	    LDFLAGS='-L$(ARM64_LIB) -Wl,-rpath,$(ARM64_LIB)' '$(BUILD)/arm64/engine-digests'
	@DIGESTS='$(ARM64_RUN) $(abspath $(BUILD))/arm64/engine-digests' NEEDED_ISA=neon \
	    BUILD='$(abspath $(BUILD))' tests/run.sh tests/engine/kernels/test_digests.sh

test-functions: $(BUILD)/tests/engine/kernels/test_post_ops
	@FUNCTION_SWEEP=$(FUNCTION_SWEEP) $<

test-full: test-neon test-functions
