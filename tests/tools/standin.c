/* The stand-in runtime of tests/support/standin.h as a runner, for .npz files or .pb folders.
 * usage: standin FLAWS MODEL INPUTS OUTPUTS */
#include <stdio.h>

#include "engine/infer/infer.h"
#include "import/arrays.h"
#include "import/model.h"
#include "tests/support/standin.h"

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: standin FLAWS MODEL INPUTS OUTPUTS\n", stderr);
        return 2;
    }
    mr_error err;
    mr_graph *graph = NULL;
    mr_source source = {0};
    mr_tensor_map inputs = {0};
    mr_tensor_map outputs = {0};
    mr_status status = mr_model_read(&graph, &source, argv[2], NULL, &err);
    if (status == MR_OK)
        status = mr_graph_infer(graph, &err);
    if (status == MR_OK)
        status = mr_arrays_read(&inputs, argv[3], graph, MR_INPUTS, NULL, &err);
    if (status == MR_OK)
        status = standin_run(&outputs, argv[1], graph, &inputs, 1, &err);
    if (status == MR_OK)
        status = mr_arrays_write(argv[4], &outputs, MR_OUTPUTS, &err);
    if (status != MR_OK)
        fprintf(stderr, "standin: %s\n", err.message);
    mr_tensor_map_free(&outputs);
    mr_tensor_map_free(&inputs);
    mr_graph_free(graph);
    mr_source_close(&source);
    return status != MR_OK;
}
