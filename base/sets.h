/* Disjoint sets of the numbers from 0, as a forest in an array of parents. To join two sets, make
 * one root the parent of the other. */
#ifndef MR_BASE_SETS_H
#define MR_BASE_SETS_H

/* Puts each number in a set of its own. */
static inline void mr_sets_reset(int *parents, int count)
{
    for (int i = 0; i < count; i++)
        parents[i] = i;
}

/* The root of a number's set. */
static inline int mr_sets_find(int *parents, int member)
{
    while (parents[member] != member) {
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    return member;
}

#endif
