/* The list of model formats, and what is the same for all of them. */
#include "import/model.h"

#include <string.h>

#include "base/file.h"
#include "import/common/external_write.h"
#include "import/onnx/onnx.h"
#include "import/pt2/pt2.h"
#include "import/pte/pte.h"
#include "import/sadl/sadl.h"
#include "import/tflite/recipe/recipe.h"
#include "import/tflite/tflite.h"

/* The first that recognises a file reads it. ONNX has no magic number, so it stays last. A recipe
 * is read as TFLite, so it follows the format whose name it shares. */
static const mr_format *const formats[] = {&mr_sadl_format, &mr_tflite_format, &mr_recipe_format,
                                           &mr_pt2_format,  &mr_pte_format,    &mr_onnx_format};

const mr_format *mr_format_named(const char *name)
{
    static const mr_format unknown = {.name = "",
                                      .extension = "",
                                      .target = "inplace",
                                      .domain = "unknown",
                                      .unwritable =
                                          "cannot write a changed model in an unknown format"};
    for (size_t i = 0; i < MR_COUNT(formats); i++)
        if (strcmp(formats[i]->name, name) == 0)
            return formats[i];
    return &unknown;
}

static const mr_format *format_of(const mr_sniff *sniff)
{
    for (size_t i = 0; i < MR_COUNT(formats); i++)
        if (formats[i]->recognise(sniff))
            return formats[i];
    return NULL;
}

bool mr_has_model_extension(const char *path)
{
    for (size_t i = 0; i < MR_COUNT(formats); i++)
        if (formats[i]->extension && mr_path_has_extension(path, formats[i]->extension))
            return true;
    return false;
}

static mr_status refuse(const mr_sniff *sniff, mr_error *err)
{
    const char *what = sniff->stream ? mr_sniff_describe(sniff) : "a folder";
    if (!what)
        return mr_fail(err, MR_INVALID, "%s is not a model in any format that modelrepo reads",
                       sniff->path);
    return mr_fail(err, MR_INVALID, "%s is not a model that modelrepo reads: it is %s", sniff->path,
                   what);
}

/* `source` holds the file at `path`, or nothing if that is a folder. */
static mr_status read_source(mr_graph **graph, mr_source *source, const char *path,
                             const mr_observer *observer, mr_error *err)
{
    mr_sniff sniff = {0};
    if (source->count > 0)
        MR_TRY(mr_sniff_stream(&sniff, source->files[0].stream, err));
    sniff.path = path;
    const mr_format *format = format_of(&sniff);
    if (!format)
        return refuse(&sniff, err);
    MR_TRY(mr_graph_new(graph, format->name, err));
    mr_status status = format->read(*graph, source, path, observer, err);
    if (status == MR_OK)
        status = mr_graph_finish(*graph, err);
    return status == MR_OK ? MR_OK : mr_fail_in(err, status, "%s", path);
}

static mr_status add_main_file(mr_source *source, const char *path, mr_error *err)
{
    mr_stream *stream = NULL;
    MR_TRY(mr_stream_open_file(&stream, path, err));
    return mr_source_add(source, "", stream, err);
}

mr_status mr_model_read(mr_graph **graph, mr_source *source, const char *path,
                        const mr_observer *observer, mr_error *err)
{
    *graph = NULL;
    *source = (mr_source){0};
    mr_status status = mr_path_is_folder(path) ? MR_OK : add_main_file(source, path, err);
    if (status == MR_OK)
        status = read_source(graph, source, path, observer, err);
    if (status != MR_OK) {
        mr_graph_free(*graph);
        *graph = NULL;
        mr_source_close(source);
    }
    return status;
}

mr_status mr_model_list_data(mr_stream *model, mr_data_visit *each, void *context, mr_error *err)
{
    mr_sniff sniff;
    MR_TRY(mr_sniff_stream(&sniff, model, err));
    const mr_format *format = format_of(&sniff);
    return format && format->list_data ? format->list_data(model, each, context, err) : MR_OK;
}

mr_status mr_model_write(const char *path, const mr_graph *graph, const mr_source *source,
                         mr_error *err)
{
    const mr_format *format = mr_format_named(graph->format);
    if (!format->write)
        return mr_fail(err, MR_UNSUPPORTED, "%s", format->unwritable);
    return format->write(path, graph, source, err);
}

mr_status mr_model_write_source(const char *path, const mr_source *source, mr_error *err)
{
    if (source->count == 0)
        return mr_fail(err, MR_INVALID, "cannot write %s: the model has no stored file", path);
    mr_stream *model = source->files[0].stream;
    mr_sniff sniff;
    MR_TRY(mr_sniff_stream(&sniff, model, err));
    const mr_format *format = format_of(&sniff);
    mr_external_writer external = {.model_path = path,
                                   .list_data = mr_model_list_data,
                                   .relocate_data = format ? format->relocate_data : NULL};
    if (source->count > 1 && !external.relocate_data)
        return mr_fail(err, MR_DAMAGED, "cannot write %s: its format has no data files", path);
    mr_output *output = NULL;
    mr_status status = mr_external_writer_start(&external, err);
    if (status == MR_OK)
        status = mr_output_open(&output, path, err);
    if (status == MR_OK)
        status = mr_output_copy(output, model, 0, model->size_bytes, err);
    if (status == MR_OK)
        status = mr_external_writer_write_data(&external, source, err);
    return mr_external_writer_finish(&external, output, status, err);
}
