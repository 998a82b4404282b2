/* Searching a runtime for bugs with small generated graphs. */
#ifndef MR_VERIFY_HUNT_HUNT_H
#define MR_VERIFY_HUNT_HUNT_H

#include "verify/hunt/rules.h"

typedef struct mr_bug {
    mr_failure failure; /* the first that showed it */
    const char *folder; /* its name within the hunt's */
    const char *operators;
    int node_count;  /* without Constant nodes */
    bool repairable; /* the hunted target has a rule for it */
    int duplicate_count;
    mr_text guises; /* a line for each of some duplicates */
    mr_map guise_names;
} mr_bug;

typedef struct mr_hunt mr_hunt;

typedef struct mr_hunt_options {
    const mr_runner *runner;
    double seconds; /* 0 for no limit, */
    int64_t graphs; /* likewise */
    uint64_t seed;
    const mr_observer *observer;
    /* Called for each new bug, so that it can be saved at once. */
    mr_status (*found)(void *context, const mr_hunt *hunt, const mr_bug *bug, mr_error *err);
    void *context;
} mr_hunt_options;

struct mr_hunt {
    mr_text runtime; /* its name and version, or the runner's command */
    int64_t graph_count;
    int64_t refused_count;
    int64_t unrepeated_count;
    int run_count;
    mr_bug *bugs;
    size_t bug_count;
    mr_hunted_rules rules;
    mr_arena arena;
};

/* `out` has what was found even after a failure or an interrupt; free it either way. Fails if the
 * runtime gave outputs for no graph at all. */
mr_status mr_hunt_run(mr_hunt *out, const mr_hunt_options *options, mr_error *err);
void mr_hunt_free(mr_hunt *hunt);

#endif
