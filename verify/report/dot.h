/* A whole graph in Graphviz's DOT language. */
#ifndef MR_VERIFY_REPORT_DOT_H
#define MR_VERIFY_REPORT_DOT_H

#include "verify/model/loaded.h"

/* Appends an analysed model, with bodies as clusters and the nodes of its hazards marked. */
mr_status mr_dot_write(mr_text *out, const mr_loaded_model *loaded, mr_error *err);

#endif
