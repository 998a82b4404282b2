# These plain loops are left to the compiler's vectoriser, which at -O2 alone skips any loop of
# unknown length. It never reorders floating-point arithmetic, so the bits stay the same.
$(call objects,engine/graph/convert.c engine/layers/integer_resample.c \
    $(call files,engine/op/loops engine/ops,*.c)): \
    LANGUAGE += -ftree-vectorize
