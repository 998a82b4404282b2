/* Exchanging versions, cases, tags and added targets with a remote. */
#ifndef MR_REPO_REMOTE_EXCHANGE_H
#define MR_REPO_REMOTE_EXCHANGE_H

#include "repo/remote/catalogue.h"
#include "repo/version.h"

/* The steps of a pull that need the hazard analysis, which the store does not know. */
typedef struct mr_pull_hooks {
    mr_status (*analyse)(mr_store *store, const mr_version *version, mr_error *err);
    /* Checks that `definition` is a target called `name`, and adds it. */
    mr_status (*add_target)(mr_store *store, const char *name, const char *definition,
                            mr_error *err);
} mr_pull_hooks;

/* Set the members up to `hooks` and zero the rest. Free it even if the exchange fails. */
typedef struct mr_exchange {
    mr_store *store;
    const char *address;
    /* A model's name stands for all its versions. With no REF, everything is exchanged. */
    const char *const *refs;
    size_t ref_count;
    bool as_latest; /* a push first makes each REF the latest of its model */
    const mr_observer *observer;
    mr_pull_hooks hooks; /* a push needs none */

    mr_remote remote;
    mr_catalogue catalogue;
    size_t moved[MR_RECORD_KINDS];
    mr_traffic traffic; /* of objects; entries and the index are not counted */
    bool finished;      /* all that is sound has been exchanged */
    /* Messages: numbers that two versions share, histories that have forked, and refs that changed
     * on both sides. The catalogue has those about damage. */
    mr_text collisions;
    mr_text forks;
    mr_text conflicts;
} mr_exchange;

/* Where a remote is damaged, both finish the rest and then fail with MR_DAMAGED. */

/* Readers see all of a push or none of it. */
mr_status mr_push(mr_exchange *exchange, mr_error *err);

/* Each model is added in one transaction. */
mr_status mr_pull(mr_exchange *exchange, mr_error *err);

/* The last step of both. */
mr_status mr_exchange_finish(mr_exchange *exchange, mr_error *err);

void mr_exchange_free(mr_exchange *exchange);

#endif
