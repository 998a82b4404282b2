/* JSON values for what Jansson refuses. Both return NULL when out of memory. */
#ifndef MR_BASE_JSON_H
#define MR_BASE_JSON_H

#include <jansson.h>

/* A string for any bytes, spelled as in base/name.h if they are not UTF-8; null for NULL. */
json_t *mr_json_string(const char *text);

/* A number, or for NaN and the infinities "nan", "inf" or "-inf". */
json_t *mr_json_real(double value);

#endif
