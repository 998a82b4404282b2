/* Writes a graph in the notation of tests/support/graph_text.h as an ONNX file.
 * usage: mkmodel OUT.onnx [TEXT]; without TEXT it is read from standard input. */
#include <stdio.h>

#include "base/file.h"
#include "engine/infer/infer.h"
#include "import/model.h"
#include "tests/support/graph_text.h"

static mr_status write_model(const char *path, const char *text, mr_error *err)
{
    mr_graph *graph = NULL;
    MR_TRY(graph_from_text(&graph, text, err));
    /* Inference only gives the outputs their types. Tests need invalid models too. */
    (void)mr_graph_infer(graph, err);
    const mr_status status = mr_model_write(path, graph, NULL, err);
    mr_graph_free(graph);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: mkmodel OUT.onnx [TEXT]\n", stderr);
        return 2;
    }
    mr_error err;
    mr_text text = {0};
    mr_status status = argc == 3 ? MR_OK : mr_file_read_text(&text, "/dev/stdin", SIZE_MAX, &err);
    if (status == MR_OK)
        status = write_model(argv[1], argc == 3 ? argv[2] : mr_text_string(&text), &err);
    mr_text_free(&text);
    if (status != MR_OK)
        fprintf(stderr, "mkmodel: %s\n", err.message);
    return status == MR_OK ? 0 : 2;
}
