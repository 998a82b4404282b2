/* A graph as rows of the tables in sql/schema/3-graph.sql. Private to repo/. */
#ifndef MR_REPO_GRAPH_ROWS_H
#define MR_REPO_GRAPH_ROWS_H

#include "repo/weights.h"

/* A tensor without an origin gets `first_origin` plus its id; none if `first_origin` is 0. */
mr_status mr_graph_store(mr_store *store, int64_t version_id, const mr_graph *graph,
                         const mr_weights *weights, int64_t first_origin, mr_error *err);

/* Fills a new graph and finishes it. No rows, however odd, make a graph that is unsafe to use. */
mr_status mr_graph_load(mr_graph *graph, mr_store *store, int64_t version_id, mr_error *err);

/* The digest of a version's rows as they are now. */
mr_status mr_version_digest(uint8_t *digest, mr_store *store, int64_t version_id, mr_error *err);

/* Fails with MR_DAMAGED unless that digest, in hex, is `expected`. */
mr_status mr_version_check(mr_store *store, int64_t version_id, const char *expected,
                           mr_error *err);

#endif
