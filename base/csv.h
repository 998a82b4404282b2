/* Writing text as a CSV field that a spreadsheet shows and does not run. */
#ifndef MR_BASE_CSV_H
#define MR_BASE_CSV_H

#include "base/text.h"

/* Whether a spreadsheet would take the text for a formula. */
bool mr_csv_is_formula(const char *text);

/* Appends a field. A formula gets an apostrophe, which marks it as text. If the field is to be
 * `read_back`, so does a formula behind apostrophes of its own, and whatever a reader might trim or
 * split at is quoted too. */
void mr_csv_add_text(mr_text *line, const char *text, bool read_back);

#endif
