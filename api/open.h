/* Opening a store so that its verdicts are this program's, whichever release wrote it. */
#ifndef MR_API_OPEN_H
#define MR_API_OPEN_H

#include "repo/store.h"

/* mr_store_open with notices and progress. A writable store gets the analyses that it lacks. */
mr_status mr_store_open_observed(mr_store **out, const char *path, bool create,
                                 const mr_observer *observer, mr_error *err);

/* Call this before running `sql`. A store with an overlay analyses versions only as they are asked
 * for, and gets here those that the query may read: all, or only the latest. */
mr_status mr_store_analyse_for(mr_store *store, const char *sql, bool latest_only,
                               const mr_observer *observer, mr_error *err);

#endif
