/* Reads lines of the form "DIGEST GRAPH", runs each graph (tests/support/graph_text.h), and prints
 * the line again with the digest of its outputs. Lines that start with # pass through. It needs
 * only the engine, so it can be built for another architecture.
 *
 * With `--random COUNT` it prints such lines for random quantised networks. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/infer/infer.h"
#include "engine/kernels/isa.h"
#include "engine/runtime/session.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_network.h"

/* FNV-1a */
static uint64_t digest_of(const mr_tensor_map *outputs)
{
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t i = 0; i < outputs->count; i++) {
        const unsigned char *bytes = outputs->items[i].array.data;
        const int64_t size = mr_array_bytes(&outputs->items[i].array);
        for (int64_t at = 0; at < size; at++)
            digest = (digest ^ bytes[at]) * 0x100000001b3;
    }
    return digest;
}

/* A graph of constants would be folded node by node. As inputs, they take the tuned path. */
static mr_status make_inputs(mr_tensor_map *inputs, const mr_graph *graph, mr_error *err)
{
    for (int i = 0; i < graph->main->input_count; i++) {
        const mr_tensor *input = graph->main->inputs[i];
        mr_array array;
        MR_TRY(array_from_text(&array, mr_array_label(&input->value).text, err));
        MR_TRY(mr_tensor_map_add(inputs, input->name, &array, err));
    }
    return MR_OK;
}

static mr_status print_digest(const char *text, mr_error *err)
{
    mr_graph *graph = NULL;
    mr_session *session = NULL;
    mr_tensor_map inputs = {0};
    mr_tensor_map outputs = {0};
    mr_status status = graph_from_text(&graph, text, err);
    if (status == MR_OK)
        status = mr_graph_infer(graph, err);
    if (status == MR_OK)
        status = make_inputs(&inputs, graph, err);
    if (status == MR_OK)
        status = mr_session_new(&session, graph, &(mr_session_options){.threads = 2}, err);
    if (status == MR_OK)
        status = mr_session_run(&outputs, session, &inputs, err);
    if (status == MR_OK)
        printf("%016" PRIx64 "%s", digest_of(&outputs), text);
    mr_tensor_map_free(&outputs);
    mr_tensor_map_free(&inputs);
    mr_session_free(session);
    mr_graph_free(graph);
    return status;
}

static int print_random(long count)
{
    mr_error err;
    mr_status status = MR_OK;
    for (long seed = 0; status == MR_OK && seed < count; seed++) {
        mr_text text = {0};
        mr_text_add(&text, " ");
        random_network(&text, (uint64_t)seed, 2 + seed % 5, QUANTISED);
        mr_text_add(&text, "\n");
        status = print_digest(mr_text_string(&text), &err);
        if (status != MR_OK)
            fprintf(stderr, "%s in: %s", err.message, mr_text_string(&text));
        mr_text_free(&text);
    }
    return status != MR_OK;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--sets") == 0) {
        for (size_t i = 0; mr_isa_at(i); i++)
            puts(mr_isa_at(i));
        return 0;
    }
    if (argc > 2 && strcmp(argv[1], "--random") == 0)
        return print_random(strtol(argv[2], NULL, 10));
    char line[2048];
    mr_error err;
    while (fgets(line, sizeof line, stdin)) {
        if (strncmp(line, "# numerics version", 18) == 0) {
            printf("# numerics version %d\n", MR_NUMERICS_VERSION);
        } else if (line[0] == '#' || !strchr(line, ' ')) {
            fputs(line, stdout);
        } else if (print_digest(strchr(line, ' '), &err) != MR_OK) {
            fprintf(stderr, "%s in: %s", err.message, line);
            return 1;
        }
    }
    return 0;
}
