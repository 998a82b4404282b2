/* Evaluating the `when` of a target's rules. */
#ifndef MR_VERIFY_HAZARDS_GUARD_H
#define MR_VERIFY_HAZARDS_GUARD_H

#include "verify/hazards/facts.h"

typedef struct mr_guards mr_guards;

/* Fails, naming the rule or term, unless each is a valid expression. */
mr_status mr_guards_check(const mr_target *target, mr_error *err);

/* Fails if an expression compares dtype with texts of which none names a type. */
mr_status mr_guard_check_dtypes(const char *sql, mr_error *err);

/* See mr_target.plain_guards. */
bool mr_guards_are_plain(const mr_target *target);

/* Whether a subquery may tell who a tensor's other readers are. Facts only count them. */
bool mr_guards_see_other_nodes(const mr_target *target);

/* Whether a guard may depend on a tensor's other uses at all. */
bool mr_guards_see_other_readers(const mr_target *target);

/* Whether any guard or term uses a fact of that reach. */
bool mr_guards_reach(const mr_target *target, mr_fact_reach reach);

/* `uses` must outlive the guards. */
mr_status mr_guards_open(mr_guards **out, const mr_target *target, const mr_use_counts *uses,
                         mr_error *err);
void mr_guards_close(mr_guards *guards);

mr_status mr_guard_holds(mr_answer *out, mr_guards *guards, size_t rule, const mr_site *operand,
                         mr_error *err);

#endif
