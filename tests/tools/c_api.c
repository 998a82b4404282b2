/* c_api FUNCTION ARG...: calls one function of modelrepo.h on ./models.db. It exits as the command
 * of that name would, and prints a line for each thing that the function gives back. */
#include <stdio.h>
#include <string.h>

#include "modelrepo.h"

static void print_hazard(void *context, const mr_hazard_info *hazard)
{
    (void)context;
    printf("%s %d %s %s %s %d\n", hazard->kind, hazard->position, hazard->op, hazard->tensor,
           hazard->victim, hazard->certain);
}

static void print_notice(void *context, const char *message)
{
    (void)context;
    printf("notice %s\n", message);
}

static void print_case(void *context, const mr_case_info *result)
{
    (void)context;
    printf("%s %s\n", result->name, result->passed ? "true" : "false");
}

/* `args` ends with NULL, which stands for an optional last argument. */
static mr_status call(size_t *findings, mr_store *store, const char *name, char **args,
                      mr_error *err)
{
    if (strcmp(name, "check") == 0)
        mr_store_on_notice(store, print_notice, NULL);
    if (strcmp(name, "check") == 0)
        return mr_store_check(findings, store, args[0], args[1], print_hazard, NULL, err);
    if (strcmp(name, "verify") == 0)
        return mr_store_verify(findings, store, args[0], args[1], print_case, NULL, err);
    if (strcmp(name, "run") == 0)
        return mr_store_run(store, args[0], args[2], args[1], err);
    if (strcmp(name, "record") == 0)
        return mr_store_record(store, args[0], NULL, args[1], err);
    if (strcmp(name, "export") == 0)
        return mr_store_export(store, args[0], args[1], err);
    mr_ref ref;
    const mr_status status = strcmp(name, "fix") == 0
                                 ? mr_store_fix(&ref, NULL, store, args[0], args[1], err)
                                 : mr_store_import(&ref, store, args[0], args[1], NULL, err);
    if (status == MR_OK)
        puts(ref.text);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    mr_store *store = NULL;
    mr_error err = {""};
    size_t findings = 0;
    mr_status status = mr_store_open(&store, "models.db", true, &err);
    if (status == MR_OK)
        status = call(&findings, store, argv[1], argv + 2, &err);
    mr_store_close(store);
    fputs(err.message, stderr); /* which stays empty unless the call fails */
    if (status == MR_OK)
        return findings > 0;
    return status == MR_UNVERIFIED ? 1 : 2;
}
