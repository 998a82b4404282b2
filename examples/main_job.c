/* The main job through the C API: import, check, repair, record, verify and export.
 *
 *     cc -o main_job main_job.c $(pkg-config --cflags --libs modelrepo)
 *     ./main_job models.db two_branch.onnx fixed.onnx */
#include <stdio.h>

#include <modelrepo.h>

static void print_hazard(void *context, const mr_hazard_info *hazard)
{
    (void)context;
    printf("%s: %s overwrites %s\n", hazard->kind, hazard->node, hazard->tensor);
}

static void print_case(void *context, const mr_case_info *result)
{
    (void)context;
    printf("case %s %s\n%s", result->name, result->passed ? "passed" : "failed", result->report);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: main_job STORE MODEL FIXED-MODEL\n", stderr);
        return 2;
    }
    mr_error err;
    mr_store *store = NULL;
    mr_ref imported;
    mr_ref fixed;
    size_t copies = 0;
    size_t failed = 0;
    if (mr_store_open(&store, argv[1], true, &err) != MR_OK ||
        mr_store_import(&imported, store, argv[2], NULL, NULL, &err) != MR_OK ||
        mr_store_check(NULL, store, imported.text, NULL, print_hazard, NULL, &err) != MR_OK ||
        mr_store_fix(&fixed, &copies, store, imported.text, NULL, &err) != MR_OK ||
        mr_store_record(store, fixed.text, NULL, NULL, &err) != MR_OK ||
        mr_store_verify(&failed, store, fixed.text, NULL, print_case, NULL, &err) != MR_OK ||
        mr_store_export(store, fixed.text, argv[3], &err) != MR_OK) {
        fprintf(stderr, "%s\n", err.message);
        mr_store_close(store);
        return 2;
    }
    printf("%s, with copies added: %zu, is in %s\n", fixed.text, copies, argv[3]);
    mr_store_close(store);
    return failed > 0;
}
