/* Choosing the instruction set. Every set gives the same bits, so the choice is only about speed.
 * The default is the one that MODELREPO_ISA names, else the best that the CPU has. */
#ifndef MR_ENGINE_KERNELS_ISA_H
#define MR_ENGINE_KERNELS_ISA_H

#include <stddef.h>

#include "base/error.h"

/* Fails if MODELREPO_ISA names a set that is unknown or that this CPU lacks. */
mr_status mr_isa_check(mr_error *err);

/* The name of the set in use: "scalar", "avx2", "avx512", "avx512vnni" or "neon". */
const char *mr_isa_name(void);

/* The sets that this CPU can run, best first; NULL past the last. */
const char *mr_isa_at(size_t index);

/* For tests: switches the whole process, or with NULL back to the default. Nothing may be running.
 * Weights that are already packed stay with the set that packed them. */
mr_status mr_isa_use(const char *name, mr_error *err);

#endif
