/* One entry point (engine/graph/entry.h) as a graph of its own. */
#ifndef MR_VERIFY_REWRITE_ENTRY_H
#define MR_VERIFY_REWRITE_ENTRY_H

#include "engine/graph/entry.h"
#include "verify/model/loaded.h"

/* An inferred graph whose main block is a clone of `entry`, with the bindings that concern it. Its
 * positions are those of `graph` less mr_entry_first_position. `graph` must outlive it. */
mr_status mr_entry_graph(mr_graph **out, const mr_graph *graph, const mr_block *entry,
                         mr_error *err);

/* Makes the entry point of that name the one that the model runs. NULL is the first. Whatever was
 * opened on the model's graph must have been closed. */
mr_status mr_loaded_choose_entry(mr_loaded_model *loaded, const char *name, mr_error *err);

#endif
