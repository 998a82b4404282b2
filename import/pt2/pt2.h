/* PyTorch's torch.export archives. Nothing in them is unpickled. */
#ifndef MR_IMPORT_PT2_PT2_H
#define MR_IMPORT_PT2_PT2_H

#include "import/common/format.h"

bool mr_pt2_recognise(const mr_sniff *sniff);
mr_status mr_pt2_read(mr_graph *graph, mr_source *source, const char *path,
                      const mr_observer *observer, mr_error *err);

/* Always refuses, and says what to do instead. */
mr_status mr_pt2_write(const char *path, const mr_graph *graph, const mr_source *source,
                       mr_error *err);

#endif
