# The files in engine/kernels/simd are written once, over vector.h, and compiled once for each
# instruction set of the target. engine/kernels/isa.c chooses among the sets at run time.

SIMD_SOURCES := $(wildcard engine/kernels/simd/*.c)
INTEGER_SOURCES := $(wildcard engine/kernels/simd/integer/*.c)
LIB_SOURCES := $(filter-out $(SIMD_SOURCES) $(INTEGER_SOURCES),$(LIB_SOURCES))

MACHINE := $(shell $(CC) -dumpmachine)
ISAS := scalar $(if $(filter x86_64-%,$(MACHINE)),scalar_fma avx2 avx512 avx512vnni) \
    $(if $(filter aarch64-% arm64-%,$(MACHINE)),neon)

ISA_FLAGS_scalar_fma := -mfma
ISA_FLAGS_avx2 := -DMR_VECTOR_AVX2 -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := -DMR_VECTOR_AVX512 -mavx512f -mavx512dq -mavx512bw -mfma
ISA_FLAGS_avx512vnni := $(ISA_FLAGS_avx512) -DMR_VECTOR_VNNI -mavx512vnni
ISA_FLAGS_neon := -DMR_VECTOR_NEON

# Tracking each variable through the unrolled loops would double the time to compile them.
SIMD_FLAGS = $(if $(filter -g,$(CFLAGS)),-g1) $(if $(SANITIZE),-DMR_ROLLED)

# VNNI does nothing for floats, and FMA next to nothing for integers.
define isa_rules
EXTRA_OBJECTS += $(patsubst %.c,$(BUILD)/obj/%.$(1).o,$(if $(filter %vnni,$(1)),,$(SIMD_SOURCES)) \
    $(if $(filter %_fma,$(1)),,$(INTEGER_SOURCES)))

$(BUILD)/obj/%.$(1).o: %.c
	$$(call say,CC) $$(COMPILE) $$(SIMD_FLAGS) -DMR_ISA=$(1) $(ISA_FLAGS_$(1)) -c -o $$@ $$<
endef

$(foreach isa,$(ISAS),$(eval $(call isa_rules,$(isa))))
