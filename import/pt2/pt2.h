/* PyTorch's torch.export archives. Nothing in them is unpickled. */
#ifndef MR_IMPORT_PT2_PT2_H
#define MR_IMPORT_PT2_PT2_H

#include "import/common/format.h"

extern const mr_format mr_pt2_format;

bool mr_pt2_recognise(const mr_sniff *sniff);

#endif
