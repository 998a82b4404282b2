/* Adapters: the resident runners for well-known runtimes. They are the Python files in adapters/,
 * which the build embeds. */
#ifndef MR_VERIFY_RUNNER_ADAPTER_H
#define MR_VERIFY_RUNNER_ADAPTER_H

#include "base/text.h"

typedef struct mr_adapter {
    const char *name;
    const char *packages;   /* for pip */
    const char *formats[3]; /* of the models that it reads; ended by NULL */
    const char *source;
    const char *unsaturated_int8; /* the option that keeps int8 sums from saturating, or NULL */
} mr_adapter;

/* Ended by a zeroed adapter. */
extern const mr_adapter mr_adapters[];

mr_status mr_adapter_find(const mr_adapter **out, const char *name, mr_error *err);

/* A NULL adapter reads anything. */
mr_status mr_adapter_check_format(const mr_adapter *adapter, const char *format, mr_error *err);

/* $MODELREPO_PYTHON, else python3. */
const char *mr_adapter_python(void);

/* Appends the shell command that installs the runtime. */
void mr_adapter_add_install(mr_text *out, const mr_adapter *adapter);

/* Writes the program into a folder, as adapter.py and what that imports. It takes the
 * runtime's name as its argument. */
mr_status mr_adapter_write(const char *folder, const mr_adapter *adapter, mr_error *err);

#endif
