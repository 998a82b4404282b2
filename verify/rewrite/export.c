#include "verify/rewrite/export.h"

#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "import/arrays.h"
#include "import/model.h"
#include "verify/rewrite/lower_copies.h"

mr_status mr_graph_export(const char *path, const mr_graph *graph, const mr_target *target,
                          const mr_source *source, mr_error *err)
{
    mr_graph *lowered = NULL;
    MR_TRY(mr_lower_copies(&lowered, graph, target, err));
    const mr_status status =
        mr_model_write(path, lowered, source && source->count ? source : NULL, err);
    mr_graph_free(lowered);
    return status;
}

mr_status mr_loaded_export(const mr_loaded_model *loaded, const char *path, mr_error *err)
{
    if (!loaded->store)
        return mr_model_write_source(path, &loaded->source, err);
    mr_source source = {0};
    mr_status status = mr_version_source(&source, loaded->store, loaded->version.id, err);
    if (status == MR_OK && loaded->version.made_by == MR_BY_IMPORT && source.count > 0)
        status = mr_model_write_source(path, &source, err);
    else if (status == MR_OK)
        status = mr_graph_export(path, mr_loaded_whole(loaded), loaded->target, &source, err);
    mr_source_close(&source);
    return status;
}

mr_status mr_test_folder_export(const char *folder, const mr_graph *graph, const mr_target *target,
                                const mr_source *source, const mr_tensor_map *inputs,
                                const mr_tensor_map *outputs, mr_error *err)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/test_data_set_0/", folder) >= PATH_MAX)
        return mr_fail(err, MR_INVALID, "the path %.100s... is too long", folder);
    MR_TRY(mr_folder_make(path, err));
    MR_TRY(mr_arrays_write(path, inputs, MR_INPUTS, err));
    MR_TRY(mr_arrays_write(path, outputs, MR_OUTPUTS, err));
    snprintf(path, sizeof path, "%s/model%s", folder, mr_format_named(graph->format)->extension);
    return mr_graph_export(path, graph, target, source, err);
}
