/* Writes generated graphs as test folders, with the engine's outputs.
 * usage: draw_graphs FOLDER patterns|random|plain FIRST END [STEP] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "verify/graphs/draw.h"
#include "verify/graphs/patterns.h"
#include "verify/trial/trial.h"

static mr_status write_graph(const char *parent, const char *kind, size_t index, mr_error *err)
{
    const mr_draw_options options = {.max_steps = 1 + (int)(index % 7),
                                     .plain = strcmp(kind, "plain") == 0};
    mr_example example;
    MR_TRY(strcmp(kind, "patterns") == 0 ? mr_example_of_pattern(&example, index, index, err)
                                         : mr_example_draw(&example, index, &options, err));
    if (!example.graph)
        return MR_OK;
    char folder[4096];
    snprintf(folder, sizeof folder, "%s/%s-%zu", parent, kind, index);
    mr_trial *trial = NULL;
    mr_status status = mr_trial_new(&trial, example.graph, &example.inputs, NULL, err);
    if (status == MR_OK)
        status = mr_trial_write(folder, trial, &(mr_tester){0}, err);
    mr_trial_free(trial);
    mr_example_free(&example);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 5) {
        fputs("usage: draw_graphs FOLDER patterns|random|plain FIRST END [STEP]\n", stderr);
        return 2;
    }
    const size_t end = strtoul(argv[4], NULL, 10);
    const size_t step = argc > 5 ? strtoul(argv[5], NULL, 10) : 1;
    for (size_t index = strtoul(argv[3], NULL, 10); index < end; index += step) {
        mr_error err;
        if (write_graph(argv[1], argv[2], index, &err) != MR_OK) {
            fprintf(stderr, "draw_graphs: graph %zu: %s\n", index, err.message);
            return 2;
        }
    }
    return 0;
}
