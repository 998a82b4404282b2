/* Running scenes through a runner, many in one model, and holding them to the engine. */
#ifndef MR_VERIFY_PROBE_HARNESS_H
#define MR_VERIFY_PROBE_HARNESS_H

#include "verify/probe/test_graph.h"
#include "verify/runner/runner.h"

typedef enum mr_sight {
    MR_SEEN_NOTHING, /* the scene is impossible, or was not run */
    MR_SEEN_RIGHT,
    MR_SEEN_WRONG,
    MR_SEEN_BROKEN /* even alone, it made the runner fail */
} mr_sight;

/* Set `runner`, and zero the rest. */
typedef struct mr_lab {
    const mr_runner *runner;
    const char *copy; /* how a scene's Copy is spelled */
    size_t
        stage_limit; /* if not 0, larger models than this many scenes have made the runner fail */
    int run_count;
    bool exhausted;     /* scenes were left out, to stay within the budget of runs */
    mr_error complaint; /* the runner's last failure */
} mr_lab;

/* Sets one of `sights` for each scene. */
mr_status mr_lab_watch(mr_sight *sights, mr_lab *lab, const mr_scene *scenes, size_t count,
                       mr_error *err);

/* Runs one scene by itself. If it goes wrong, writes it to `folder` as a test folder, and says
 * whether the wrong values are those that the writer's result would leave in its operand. */
mr_status mr_lab_confirm(bool *confirmed, bool *overwritten, mr_lab *lab, const mr_scene *scene,
                         const char *folder, mr_error *err);

#endif
