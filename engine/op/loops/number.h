/* Arithmetic on elements of any type, widened to float64, int64 or uint64. Narrowing the result
 * wraps an integer, and gives a float the very bits that one operation in its own type would. */
#ifndef MR_ENGINE_OP_LOOPS_NUMBER_H
#define MR_ENGINE_OP_LOOPS_NUMBER_H

#include "engine/graph/array.h"

typedef union mr_number {
    double real;
    int64_t integer;
    uint64_t natural;
} mr_number;

/* `integer` serves every integer type but uint64. Either of the last two may be NULL where the
 * other gives the same bits. */
typedef struct mr_binary {
    double (*real)(double a, double b);
    int64_t (*integer)(int64_t a, int64_t b);
    uint64_t (*natural)(uint64_t a, uint64_t b);
} mr_binary;

/* The least and the greatest are NaN if either operand is. */
extern const mr_binary mr_binary_add;
extern const mr_binary mr_binary_multiply;
extern const mr_binary mr_binary_least;
extern const mr_binary mr_binary_greatest;

/* MR_F64, MR_I64 or MR_U64. */
mr_dtype mr_wide_dtype(mr_dtype dtype);

static inline mr_number mr_binary_apply(const mr_binary *binary, mr_dtype wide, mr_number a,
                                        mr_number b)
{
    if (wide == MR_F64)
        return (mr_number){.real = binary->real(a.real, b.real)};
    if (binary->natural && (wide == MR_U64 || !binary->integer))
        return (mr_number){.natural = binary->natural(a.natural, b.natural)};
    return (mr_number){.integer = binary->integer(a.integer, b.integer)};
}

mr_number mr_number_load(const mr_array *array, int64_t index);
void mr_number_store(const mr_array *array, int64_t index, mr_number value);

/* A key that orders as the element does. Both zeros are equal, and NaN is above all else. */
uint64_t mr_number_key(const mr_array *array, int64_t index);

#endif
