/* ExecuTorch programs: .pte files with the identifier ET12. docs/executorch.md describes the graph
 * that is made of one. */
#ifndef MR_IMPORT_PTE_PTE_H
#define MR_IMPORT_PTE_PTE_H

#include "import/common/format.h"

extern const mr_format mr_pte_format;

#endif
