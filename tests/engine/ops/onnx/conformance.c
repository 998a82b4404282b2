/* Runs a folder of ONNX's tests through the library, each in a process of its own, and tells
 * passes, clean refusals, wrong answers and crashes apart.
 *
 * usage: conformance FOLDER LEAST [FAULTY VERSION]
 * Fails on a wrong answer, a crash, or fewer than LEAST passes. Each line of the file FAULTY has
 * versions of ONNX, a pattern, and what is wrong with their tests of such names. If those differ,
 * they count as left out. */
#include <fnmatch.h>
#include <glob.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "engine/infer/infer.h"
#include "engine/runtime/session.h"
#include "import/arrays.h"
#include "import/model.h"
#include "import/test_folder.h"
#include "verify/arrays/compare.h"

enum {
    TEST_SECONDS = 120
};

typedef enum verdict {
    CRASHED,
    WRONG,
    REFUSED,
    LEFT_OUT,
    PASSED,
    VERDICT_COUNT
} verdict;

typedef struct outcome {
    const char *name;
    verdict verdict;
    mr_error why;
} outcome;

/* The bounds of ONNX's own runner, which a test may replace in its data.json. It allows bfloat16
 * two units in the last place at least. */
static mr_bounds bounds_for(mr_dtype dtype, const char *data_set)
{
    if (!mr_dtype_is_float(dtype))
        return (mr_bounds){0};
    mr_bounds bounds = {.rtol = 1e-3, .atol = 1e-7};
    mr_text path = {0};
    mr_text_format(&path, "%s/../data.json", data_set);
    json_t *settings = json_load_file(mr_text_string(&path), 0, NULL);
    (void)json_unpack(settings, "{s?F s?F}", "rtol", &bounds.rtol, "atol", &bounds.atol);
    json_decref(settings);
    if (dtype == MR_BF16 && bounds.rtol < 0x1p-6)
        bounds.rtol = 0x1p-6;
    mr_text_free(&path);
    return bounds;
}

/* What was inferred before the run must hold for the result. */
static bool was_foreseen(const mr_array *inferred, const mr_array *actual)
{
    if (inferred->kind != MR_DENSE || actual->kind != MR_DENSE)
        return true;
    bool same = inferred->dtype == MR_DTYPE_UNKNOWN || inferred->dtype == actual->dtype;
    same &= inferred->shape.rank < 0 || inferred->shape.rank == actual->shape.rank;
    for (int axis = 0; same && axis < inferred->shape.rank; axis++)
        same = inferred->shape.dims[axis] < 0 ||
               inferred->shape.dims[axis] == actual->shape.dims[axis];
    return same;
}

static mr_status compare(const mr_graph *graph, const char *path, const mr_tensor_map *actual,
                         const mr_tensor_map *expected, mr_error *err)
{
    if (actual->count != expected->count)
        return mr_fail(err, MR_INVALID, "%zu outputs, not %zu", actual->count, expected->count);
    for (size_t i = 0; i < expected->count; i++) {
        const mr_array *want = &expected->items[i].array;
        const mr_array *inferred = &graph->main->outputs[i]->value;
        const mr_comparison result =
            mr_compare(&actual->items[i].array, want, bounds_for(mr_element_dtype(want), path));
        if (result.verdict != MR_MATCHES) {
            mr_text text = {0};
            mr_comparison_describe(&text, &result);
            mr_error_set(err, "%s: %s", expected->items[i].name, mr_text_string(&text));
            mr_text_free(&text);
            return MR_INVALID;
        }
        if (!was_foreseen(inferred, want))
            return mr_fail(err, MR_INVALID, "%s was inferred as %s", expected->items[i].name,
                           mr_array_label(inferred).text);
    }
    return MR_OK;
}

static mr_status run_data_set(mr_session *session, const mr_graph *graph, const char *path,
                              mr_error *err)
{
    mr_tensor_map inputs = {0};
    mr_tensor_map actual = {0};
    mr_tensor_map expected = {0};
    mr_status status = mr_arrays_read(&inputs, path, graph, MR_INPUTS, NULL, err);
    if (status == MR_OK)
        status = mr_session_run(&actual, session, &inputs, err);
    if (status == MR_OK)
        status = mr_arrays_read(&expected, path, graph, MR_OUTPUTS, NULL, err);
    if (status == MR_OK)
        status = compare(graph, path, &actual, &expected, err);
    mr_tensor_map_free(&inputs);
    mr_tensor_map_free(&actual);
    mr_tensor_map_free(&expected);
    return status;
}

static mr_status run_test(const char *path, mr_error *err)
{
    mr_arena arena = {0};
    mr_test_folder folder = {0};
    mr_source source = {0};
    mr_graph *graph = NULL;
    mr_session *session = NULL;
    mr_status status = mr_test_folder_read(&folder, &arena, path, err);
    if (status == MR_OK && folder.data_set_count == 0)
        status = mr_fail(err, MR_INVALID, "it has no data");
    if (status == MR_OK)
        status = mr_model_read(&graph, &source, folder.model_path, NULL, err);
    if (status == MR_OK)
        status = mr_graph_infer(graph, err);
    if (status == MR_OK)
        status = mr_session_new(&session, graph, &(mr_session_options){.threads = 1}, err);
    for (size_t i = 0; status == MR_OK && i < folder.data_set_count; i++)
        status = run_data_set(session, graph, folder.data_sets[i], err);
    mr_session_free(session);
    mr_graph_free(graph);
    mr_source_close(&source);
    mr_arena_free(&arena);
    return status;
}

/* `result` is in memory that the child shares. */
static void judge(outcome *result, const char *path)
{
    const pid_t child = fork();
    if (child == 0) {
        alarm(TEST_SECONDS);
        const mr_status status = run_test(path, &result->why);
        result->verdict = status == MR_UNSUPPORTED ? REFUSED : WRONG;
        if (status == MR_OK)
            result->verdict = PASSED;
        _exit(0);
    }
    int wait_status = -1;
    if (child < 0 || waitpid(child, &wait_status, 0) < 0 || wait_status != 0) {
        result->verdict = CRASHED;
        mr_error_set(&result->why, "wait status %d", wait_status);
    }
}

static void leave_out(outcome *result, const char *list_path, const char *version)
{
    FILE *list = fopen(list_path, "r");
    char versions[64];
    char pattern[128];
    char reason[256];
    while (list && fscanf(list, "%63s %127s %255[^\n]", versions, pattern, reason) == 3) {
        if (strstr(versions, version) && fnmatch(pattern, result->name, 0) == 0) {
            result->verdict = LEFT_OUT;
            mr_error_set(&result->why, "%s", reason);
        }
    }
    if (list)
        (void)fclose(list);
}

static int compare_outcomes(const void *left, const void *right)
{
    const outcome *a = left;
    const outcome *b = right;
    if (a->verdict != b->verdict)
        return (int)a->verdict - (int)b->verdict;
    const int order = strcmp(a->why.message, b->why.message);
    return order != 0 ? order : strcmp(a->name, b->name);
}

/* Lists the tests that did not pass, under their reasons. */
static void report(outcome *results, size_t count)
{
    static const char *const headings[] = {"CRASHED", "WRONG", "refused", "left out"};
    qsort(results, count, sizeof *results, compare_outcomes);
    for (size_t i = 0; i < count && results[i].verdict != PASSED; i++) {
        if (i == 0 || strcmp(results[i].why.message, results[i - 1].why.message) != 0)
            printf("%s: %s\n", headings[results[i].verdict], results[i].why.message);
        printf("      %s\n", results[i].name);
    }
}

int main(int argc, char **argv)
{
    char pattern[4096];
    glob_t tests;
    if ((argc != 3 && argc != 5) || snprintf(pattern, sizeof pattern, "%s/test_*", argv[1]) < 0 ||
        glob(pattern, GLOB_ONLYDIR, NULL, &tests) != 0) {
        (void)fputs("usage: conformance FOLDER LEAST [FAULTY VERSION]\n", stderr);
        return 2;
    }
    outcome *results = mmap(NULL, tests.gl_pathc * sizeof *results, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (results == MAP_FAILED) {
        perror("conformance");
        return 2;
    }
    long counts[VERDICT_COUNT] = {0};
    for (size_t i = 0; i < tests.gl_pathc; i++) {
        results[i].name = mr_path_base(tests.gl_pathv[i]);
        judge(&results[i], tests.gl_pathv[i]);
        if (argc == 5 && results[i].verdict == WRONG)
            leave_out(&results[i], argv[3], argv[4]);
        counts[results[i].verdict]++;
    }
    report(results, tests.gl_pathc);
    printf("%s: %ld of %zu passed, %ld refused, %ld left out, %ld wrong, %ld crashed\n\n", argv[1],
           counts[PASSED], tests.gl_pathc, counts[REFUSED], counts[LEFT_OUT], counts[WRONG],
           counts[CRASHED]);
    globfree(&tests);
    return counts[WRONG] + counts[CRASHED] > 0 || counts[PASSED] < strtol(argv[2], NULL, 10);
}
