# These plain loops are left to the compiler's vectoriser, which at -O2 alone skips any loop of
# unknown length. It never reorders floating-point arithmetic, so the bits stay the same.
$(call objects,engine/graph/convert.c engine/layers/integer_resample.c \
    $(call files,engine/op/loops engine/ops,*.c)): \
    LANGUAGE += -ftree-vectorize

# GCC 12 takes a vector of two doubles and one of two floats for equally precise, so once its
# straight-line vectoriser has paired two conversions to float and back, it drops them. The loop
# vectoriser packs and unpacks instead, and is safe. The files that need the former for their
# speed, copy.c and those of kernels/simd, have no such conversion.
$(call objects,$(filter-out engine/runtime/copy.c,$(LIB_SOURCES))): LANGUAGE += -fno-tree-slp-vectorize
