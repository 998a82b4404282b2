# The long checks of the kernels, which are part of test-full.
#
# make test-neon       builds the engine for 64-bit Arm and holds it to the pinned digests under
#                      qemu. It needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, qemu-user and
#                      libsleef-dev:arm64; the last may instead be unpacked, with libsleef3:arm64,
#                      under ARM64_ROOT.
# make test-avx512     does so for AVX-512, with and without VNNI, on any CPU with AVX2. It needs
#                      libsimde-dev, which spells the intrinsics in other instructions.
# make test-functions  checks exp, tanh, erf and their kin on 2^23 floats;
#                      FUNCTION_SWEEP=65536 takes all.

.PHONY: test-neon test-avx512 test-functions

ARM64_CC ?= aarch64-linux-gnu-gcc
ARM64_RUN ?= qemu-aarch64 -L /usr/aarch64-linux-gnu
ARM64_LIB = $(ARM64_ROOT)/usr/lib/aarch64-linux-gnu
FUNCTION_SWEEP ?= 128

# The engine uses neither OpenSSL nor Jansson, so the Arm build goes without them.
DIGEST_OBJECTS = $(call objects,tests/tools/digests.c \
    $(addprefix tests/support/,graph_text.c random_graph.c random_network.c)) \
    $(filter-out %/base/sha256.o %/base/json.o %/base/output.o, \
        $(filter $(BUILD)/obj/base/% $(BUILD)/obj/engine/%,$(LIB_OBJECTS)))

$(BUILD)/engine-digests: $(DIGEST_OBJECTS)
	$(call say,LINK) $(LINK) -o $@ $^ -lsleef -lm

EMULATED_DIGESTS = RANDOM_NETWORKS=400 BUILD='$(abspath $(BUILD))' tests/run.sh \
    tests/engine/kernels/test_digests.sh

test-neon: $(BUILD)/tests/tools/digests
	@$(MAKE) --no-print-directory BUILD='$(BUILD)/arm64' CC='$(ARM64_CC)' SANITIZE= CFLAGS=-O2 \
	    CPPFLAGS='-idirafter $(ARM64_ROOT)/usr/include/aarch64-linux-gnu' \
	    LDFLAGS='-L$(ARM64_LIB) -Wl,-rpath,$(ARM64_LIB)' '$(BUILD)/arm64/engine-digests'
	@DIGESTS='$(ARM64_RUN) $(abspath $(BUILD))/arm64/engine-digests' NEEDED_ISA=neon \
	    $(EMULATED_DIGESTS)

# Only the kernels of AVX-512 and isa.c are built anew.
EMULATED := $(BUILD)/emulated
EMULATED_FLAGS := -include tests/support/emulated_avx512.h -DMR_VECTOR_AVX512 -DMR_ROLLED -mavx2 \
    -mfma -mf16c -Wno-psabi
REPLACED_OBJECTS = $(filter %.avx512.o %.avx512vnni.o %/kernels/isa.o,$(DIGEST_OBJECTS))

$(EMULATED)/%.avx512.o: %.c
	$(call say,CC) $(COMPILE) $(EMULATED_FLAGS) -DMR_ISA=avx512 -c -o $@ $<
$(EMULATED)/%.avx512vnni.o: %.c
	$(call say,CC) $(COMPILE) $(EMULATED_FLAGS) -DMR_ISA=avx512vnni -DMR_VECTOR_VNNI -c -o $@ $<
$(EMULATED)/%.o: %.c
	$(call say,CC) $(COMPILE) -DMR_EMULATED_AVX512 -c -o $@ $<

-include $(shell find $(EMULATED) -name '*.d' 2>/dev/null)

$(EMULATED)/engine-digests: $(filter-out $(REPLACED_OBJECTS),$(DIGEST_OBJECTS)) \
    $(patsubst $(BUILD)/obj/%,$(EMULATED)/%,$(REPLACED_OBJECTS))
	$(call say,LINK) $(LINK) -o $@ $^ -lsleef -lm

test-avx512: $(EMULATED)/engine-digests $(BUILD)/tests/tools/digests
	@DIGESTS='$(abspath $<)' NEEDED_ISA='avx512vnni avx512' $(EMULATED_DIGESTS)

test-functions: $(BUILD)/tests/engine/kernels/test_post_ops
	@FUNCTION_SWEEP=$(FUNCTION_SWEEP) $<

test-full: test-neon $(if $(filter avx512,$(ISAS)),test-avx512) test-functions
