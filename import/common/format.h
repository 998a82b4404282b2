/* What a model format provides. Each defines one mr_format in its folder under import/, and
 * model.c lists them. Code outside import/ asks these fields and never compares format names. */
#ifndef MR_IMPORT_COMMON_FORMAT_H
#define MR_IMPORT_COMMON_FORMAT_H

#include "base/file.h"
#include "base/map.h"
#include "base/observer.h"
#include "base/source.h"
#include "import/common/copy.h"
#include "import/common/gap.h"
#include "import/common/plan.h"
#include "import/common/sniff.h"

/* Receives the path of a data file, relative to the model's folder and checked to stay in it. */
typedef mr_status mr_data_visit(void *context, const char *location, mr_error *err);

/* Names the other files that a model needs, perhaps repeatedly. */
typedef mr_status mr_data_lister(mr_stream *model, mr_data_visit *each, void *context,
                                 mr_error *err);

/* Copies a model, giving its data files the locations that `moves` has for theirs. */
typedef mr_status mr_data_relocator(mr_output *out, mr_stream *model, const mr_map *moves,
                                    mr_error *err);

typedef struct mr_format {
    const char *name;
    const char *extension;
    const char *target; /* the built-in target of its models */
    const char *domain; /* of its own operators; "" is ONNX's */
    bool (*recognise)(const mr_sniff *sniff);
    /* Fills an empty graph, which the caller finishes. If `path` is a file, `source` holds it
     * already; the reader adds whatever else it uses. The caller names the file in errors. */
    mr_status (*read)(mr_graph *graph, mr_source *source, const char *path,
                      const mr_observer *observer, mr_error *err);
    /* As mr_model_write. NULL if the format cannot be written. */
    mr_status (*write)(const char *path, const mr_graph *graph, const mr_source *source,
                       mr_error *err);
    const mr_copy_hooks *copies; /* NULL if a Copy cannot be written */
    const char *unwritable;      /* without `write`: the error for a changed model */
    bool repaired_in_python; /* findings advise a change to the PyTorch source, in place of `fix` */
    /* `read` states writes and views in integer attributes and added nodes, which a graph of an
     * earlier release may lack. An added node has its cause's name, then a dot and more. */
    bool effects_on_import;
    /* Optional. Fills an empty plan with the one that an export of `graph` would hold, and which
     * its runtime takes on trust. If there is one, `origin` is set to a static name. */
    mr_status (*embedded_plan)(mr_plan *out, const mr_graph *graph, const mr_source *source,
                               mr_error *err);
    /* Optional. Adds what the model's files hold and an analysis of `graph` does not cover. */
    mr_status (*gaps)(mr_gaps *out, const mr_graph *graph, const mr_source *source, mr_error *err);
    /* Optional. The size that generated inputs give a named dimension which is not bound. */
    int64_t (*default_size)(const char *symbol);
    mr_data_lister *list_data;        /* NULL if its models are always one file */
    mr_data_relocator *relocate_data; /* likewise */
} mr_format;

#endif
