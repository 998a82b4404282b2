/* SADL's model files, formats 2 to 5.
 *
 * Placeholders become inputs and Consts become weights; every other layer is a node of the domain
 * "sadl", whose opset is the file's format. A span is the bytes of a layer's record. */
#ifndef MR_IMPORT_SADL_SADL_H
#define MR_IMPORT_SADL_SADL_H

#include "import/common/format.h"

extern const mr_format mr_sadl_format;
extern const mr_copy_hooks mr_sadl_copies;

mr_status mr_sadl_write(const char *path, const mr_graph *graph, const mr_source *source,
                        mr_error *err);

#endif
