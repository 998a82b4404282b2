/* Telling one bug in several guises from several bugs. In doubt, two failures are one bug. */
#ifndef MR_VERIFY_HUNT_DUPLICATES_H
#define MR_VERIFY_HUNT_DUPLICATES_H

#include "verify/hunt/failure.h"

/* Both have been shrunk, and their cures sought. */
bool mr_same_bug(const mr_failure *known, const mr_failure *other);

/* Whether a trial is not worth shrinking, since it has the known bug's symptom and all that sets it
 * off. It is only asked of bugs that are costly to shrink: crashes, and those of equal nodes. */
bool mr_plainly_repeats(const mr_failure *known, const mr_trial *trial);

#endif
