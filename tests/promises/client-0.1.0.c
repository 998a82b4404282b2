/* Calls every function of release 0.1.0. */
#include "client.h"

_Static_assert(MR_OK == 0 && MR_INVALID == 1 && MR_UNSUPPORTED == 2 && MR_NOT_FOUND == 3 &&
                   MR_IO == 4 && MR_NO_MEMORY == 5 && MR_LIMIT == 6 && MR_DAMAGED == 7 &&
                   MR_UNVERIFIED == 8 && MR_INTERRUPTED == 9,
               "statuses keep their values");

/* The caller allocates these two, so they cannot grow. */
_Static_assert(sizeof(mr_error) == 2048 && sizeof(mr_ref) == 328, "sizes stay");

AT(mr_error, message, 0);
AT(mr_ref, text, 0);
AT(mr_ref, version, 320);
AT(mr_hazard_info, kind, 0);
AT(mr_hazard_info, node, WORD);
AT(mr_hazard_info, op, 2 * WORD);
AT(mr_hazard_info, position, 3 * WORD);
AT(mr_hazard_info, tensor, 4 * WORD);
AT(mr_hazard_info, victim, 5 * WORD);
AT(mr_hazard_info, reader, 6 * WORD);
AT(mr_hazard_info, certain, 7 * WORD);
AT(mr_case_info, name, 0);
AT(mr_case_info, passed, WORD);
AT(mr_case_info, max_error, 2 * WORD);
AT(mr_case_info, report, 2 * WORD + sizeof(double));

static void on_hazard(void *calls, const mr_hazard_info *hazard)
{
    CHECK(is(hazard->kind, "stale-read"));
    CHECK(is(hazard->node, "/branch_one/branch_one.0/PRelu"));
    CHECK(is(hazard->op, "PRelu"));
    CHECK(hazard->position == 1);
    CHECK(is(hazard->tensor, "/backbone/Conv_output_0"));
    CHECK(is(hazard->victim, "/backbone/Conv_output_0"));
    CHECK(is(hazard->reader, "/branch_two/Conv"));
    CHECK(hazard->certain);
    ++*(int *)calls;
}

static void on_passed(void *calls, const mr_case_info *result)
{
    CHECK(is(result->name, "default") || is(result->name, "given"));
    CHECK(result->passed && result->max_error == 0 && is(result->report, ""));
    ++*(int *)calls;
}

static void on_failed(void *calls, const mr_case_info *result)
{
    CHECK(!result->passed && result->max_error < 0 && result->report[0] != '\0');
    ++*(int *)calls;
}

static void main_job(mr_store *store)
{
    mr_ref ref;
    size_t count = 9;
    int calls = 0;
    CHECK(mr_store_import(&ref, store, "two_branch.onnx", NULL, NULL, &err) == MR_OK);
    CHECK(is(ref.text, "two_branch:1") && ref.version == 1);
    CHECK(mr_store_check(&count, store, ref.text, NULL, on_hazard, &calls, &err) == MR_OK);
    CHECK(count == 1 && calls == 1);
    CHECK(mr_store_check(&count, store, ref.text, "none", NULL, NULL, &err) == MR_OK && count == 0);
    CHECK(mr_store_run(store, ref.text, NULL, "y.npy", &err) == MR_UNVERIFIED);
    CHECK(mr_store_record(store, ref.text, NULL, NULL, &err) == MR_UNVERIFIED);

    CHECK(mr_store_fix(&ref, &count, store, "two_branch", NULL, &err) == MR_OK);
    CHECK(is(ref.text, "two_branch:2") && ref.version == 2 && count == 1);
    CHECK(mr_store_fix(&ref, &count, store, "two_branch", NULL, &err) == MR_OK);
    CHECK(ref.version == 2 && count == 0);
    CHECK(mr_store_verify(&count, store, ref.text, NULL, NULL, NULL, &err) == MR_NOT_FOUND);
    CHECK(mr_store_run(store, ref.text, NULL, "seeded.npz", &err) == MR_OK);
    CHECK(mr_store_run(store, ref.text, "input.npy", "y.npy", &err) == MR_OK);
    CHECK(mr_store_record(store, ref.text, NULL, NULL, &err) == MR_OK);
    CHECK(mr_store_record(store, ref.text, "given", "input.npy", &err) == MR_OK);

    calls = 0;
    CHECK(mr_store_verify(&count, store, ref.text, NULL, on_passed, &calls, &err) == MR_OK);
    CHECK(count == 0 && calls == 2);
    const char *runner = "false {model} {inputs} {outputs}";
    CHECK(mr_store_verify(&count, store, ref.text, runner, on_failed, &calls, &err) == MR_OK);
    CHECK(count == 2 && calls == 4);
    CHECK(mr_store_verify(NULL, store, "two_branch:1", NULL, NULL, NULL, &err) == MR_UNVERIFIED);
    CHECK(mr_store_export(store, "two_branch:1", "exported.onnx", &err) == MR_OK);
}

static void other_formats(mr_store *store)
{
    static const char *const files[] = {"output_reused.sadl", "view_chain.tflite",
                                        "expand_write.pt2"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        mr_ref ref;
        size_t count = 9;
        CHECK(mr_store_import(&ref, store, files[i], NULL, NULL, &err) == MR_OK);
        CHECK(mr_store_check(&count, store, ref.text, NULL, NULL, NULL, &err) == MR_OK);
        CHECK(count == 1);
        mr_ref fixed;
        CHECK(mr_store_fix(&fixed, NULL, store, ref.text, NULL, &err) == MR_OK);
        CHECK(mr_store_record(store, fixed.text, NULL, NULL, &err) == MR_OK);
        CHECK(mr_store_verify(&count, store, fixed.text, NULL, NULL, NULL, &err) == MR_OK);
        CHECK(count == 0);
    }
}

static void notices_and_failures(mr_store *store)
{
    int calls = 0;
    mr_store_on_notice(store, on_notice, &calls);
    CHECK(mr_store_import(NULL, store, "chain.onnx", "named", "edge.json", &err) == MR_OK);
    CHECK(mr_store_record(store, "named", NULL, NULL, &err) == MR_OK && calls > 0);
    mr_store_on_notice(store, NULL, NULL);

    CHECK(mr_store_import(NULL, store, "missing.onnx", NULL, NULL, &err) == MR_NOT_FOUND);
    CHECK(strstr(err.message, "missing.onnx") != NULL);
    CHECK(mr_store_import(NULL, store, "chain.onnx", "bad:3", NULL, &err) == MR_INVALID);
    CHECK(mr_store_export(store, "missing", "missing.onnx", &err) == MR_NOT_FOUND);
    CHECK(mr_store_import(NULL, store, "custom.onnx", NULL, NULL, &err) == MR_OK);
    CHECK(mr_store_run(store, "custom", NULL, "custom.npz", &err) == MR_UNSUPPORTED);
}

int main(void)
{
    mr_store *store = NULL;
    CHECK(mr_store_open(&store, "api.db", false, &err) == MR_NOT_FOUND);
    CHECK(mr_store_open(&store, "api.db", true, &err) == MR_OK);
    main_job(store);
    mr_store_close(store);

    CHECK(mr_store_open(&store, "api.db", false, &err) == MR_OK);
    other_formats(store);
    notices_and_failures(store);
    mr_store_close(store);
    mr_store_close(NULL);
    return 0;
}
