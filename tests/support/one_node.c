/* See one_node.h. */
#include "tests/support/one_node.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/graph/convert.h"
#include "engine/kernels/isa.h"
#include "engine/op/eval.h"

static char last_text[2048];
static mr_pool *pool;

static void free_pool(void)
{
    mr_pool_free(pool);
}

mr_pool *test_pool(void)
{
    if (!pool) {
        assert_ok(mr_pool_new(&pool, 3, &test_error));
        assert_int_equal(atexit(free_pool), 0);
    }
    return pool;
}

bool use_isa(size_t index)
{
    assert_ok(mr_isa_use(mr_isa_at(index), &test_error));
    return mr_isa_at(index) != NULL;
}

static one_node node_open(const char *text)
{
    one_node run = {.graph = test_graph("%s", text)};
    run.node = run.graph->nodes[run.graph->node_count - 1];
    for (int i = 0; i < run.node->input_count; i++)
        run.in[i] = run.node->inputs[i] ? &run.node->inputs[i]->value : NULL;
    return run;
}

static mr_status evaluate(mr_array *out, one_node *run, mr_pool *threads)
{
    mr_runtime runtime = {.pool = threads};
    const mr_status status = mr_node_eval(out, run->node, run->in, &runtime, &test_error);
    for (int i = 0; i < run->node->output_count && status == MR_OK; i++)
        if (out[i].data)
            mr_canonicalise_nans(out[i].data, out[i].dtype, mr_shape_count(&out[i].shape));
    return status;
}

one_node node_run(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    assert_in_range(vsnprintf(last_text, sizeof last_text, format, arguments), 1,
                    sizeof last_text - 1);
    va_end(arguments);
    one_node run = node_open(last_text);
    if (evaluate(run.out, &run, NULL) != MR_OK)
        fail_msg("%s in: %s", test_error.message, last_text);
    for (size_t isa = 0; use_isa(isa); isa++) {
        mr_array again[NODE_SLOTS] = {0};
        assert_ok(evaluate(again, &run, test_pool()));
        for (int i = 0; i < run.node->output_count; i++) {
            if (again[i].data && !mr_array_identical(&again[i], &run.out[i]))
                fail_msg("%s on three threads gives other bits in: %s", mr_isa_name(), last_text);
            mr_array_free(&again[i]);
        }
    }
    return run;
}

void node_free(one_node *run)
{
    for (int i = 0; i < NODE_SLOTS; i++)
        mr_array_free(&run->out[i]);
    mr_graph_free(run->graph);
    last_text[0] = '\0';
}

mr_status node_status(const char *text)
{
    one_node run = node_open(text);
    const mr_status status = evaluate(run.out, &run, NULL);
    node_free(&run);
    return status;
}

int random_int(int least, int most)
{
    static uint64_t state = 1;
    state = state * 2862933555777941757U + 3037000493U;
    return least + (int)((state >> 33) % (uint64_t)(most - least + 1));
}

float *random_floats(int64_t count)
{
    float *floats = malloc(count > 0 ? (size_t)count * sizeof *floats : 1);
    assert_non_null(floats);
    for (int64_t i = 0; i < count && floats; i++)
        floats[i] = (float)random_int(-9999999, 9999999) / 1e7F;
    return floats;
}

double element(const mr_array *array, int64_t index)
{
    return mr_get_double(array->data, array->dtype, index);
}

void check_near(double got, double want, double tolerance, const char *file, int line)
{
    if (got == want || fabs(got - want) <= tolerance || (isnan(got) && isnan(want)))
        return;
    print_error("%.9g is not within %g of %.9g; %s\n", got, tolerance, want, last_text);
    _fail(file, line);
}
