/* What a recording has beyond one tolerance and its arrays, as rows of recording_setting. Private
 * to repo/. */
#ifndef MR_REPO_CASES_SETTINGS_H
#define MR_REPO_CASES_SETTINGS_H

#include "repo/cases.h"
#include "repo/db.h"

mr_status mr_setting_add(mr_store *store, int64_t recording_id, const char *key, mr_arg subject,
                         mr_arg value, mr_error *err);

/* All but the samples, which are added along with their arrays. */
mr_status mr_settings_store(mr_store *store, const mr_recording *recording, mr_error *err);
mr_status mr_settings_load(mr_recording *recording, mr_arena *arena, mr_store *store,
                           mr_error *err);

#endif
