/* Reads a .pt2 file and infers its shapes. A checksum would stop nearly every change to an
 * archive, so input that is no archive is taken for the graph's JSON, and packed first. */
#include <string.h>

#include "engine/infer/infer.h"
#include "import/common/zip.h"
#include "import/model.h"
#include "tests/fuzz/input.h"

static const char *packed(const uint8_t *bytes, size_t size)
{
    static const char *const entries[][2] = {
        {"m/archive_format", "pt2"},
        {"m/archive_version", "0"},
        {"m/byteorder", "little"},
        {"m/data/weights/model_weights_config.json", "{}"},
        {"m/data/constants/model_constants_config.json", "{}"},
    };
    const char *path = fuzz_path("packed.pt2");
    const mr_text no_head = {0};
    mr_error err;
    mr_output *output = NULL;
    fuzz_require(mr_output_open(&output, path, &err), &err);
    mr_zip_writer zip = {.output = output};
    mr_status status = mr_zip_add(&zip, "m/models/model.json", &no_head, bytes, size, &err);
    for (size_t i = 0; status == MR_OK && i < MR_COUNT(entries); i++)
        status =
            mr_zip_add(&zip, entries[i][0], &no_head, entries[i][1], strlen(entries[i][1]), &err);
    fuzz_require(mr_output_close(output, mr_zip_finish(&zip, status, &err), &err), &err);
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    mr_error err;
    mr_graph *graph = NULL;
    mr_source source;
    const bool archive = size > 0 && bytes[0] == 'P';
    const char *path = archive ? fuzz_file("model.pt2", bytes, size) : packed(bytes, size);
    if (mr_model_read(&graph, &source, path, NULL, &err) != MR_OK)
        return 0;
    (void)mr_graph_infer(graph, &err);
    mr_graph_free(graph);
    mr_source_close(&source);
    return 0;
}
