/* TfIdfVectorizer on integer tokens: counts how often each n-gram of a pool occurs in each row. */
#include <string.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/op/loops/walk.h"
#include "engine/op/shape_helpers.h"

enum {
    TF,
    IDF,
    TFIDF
};

static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};

/* The pool holds all 1-grams, then all 2-grams, and so on. */
typedef struct vocabulary {
    mr_ints pool;
    mr_ints starts;  /* of each length's n-grams in the pool */
    mr_ints columns; /* of each n-gram in the result */
    const mr_attr *weights;
    int64_t width;
} vocabulary;

static mr_status supports_ngrams(const mr_call *call, mr_error *err)
{
    return mr_supports_choice(call, "mode", modes, err);
}

static void ngrams_type(mr_call *call)
{
    call->out[0]->dtype = MR_F32;
}

static int64_t end_of(const vocabulary *words, int64_t length)
{
    return length < words->starts.count ? words->starts.values[length] : words->pool.count;
}

static mr_status read_vocabulary(vocabulary *out, const mr_call *call, mr_error *err)
{
    *out = (vocabulary){.weights = mr_node_attr(call->node, "weights")};
    MR_TRY(mr_call_ints(&out->pool, call, "pool_int64s", -1, err));
    MR_TRY(mr_call_ints(&out->starts, call, "ngram_counts", -1, err));
    MR_TRY(mr_call_ints(&out->columns, call, "ngram_indexes", -1, err));
    bool sound = true;
    int64_t count = 0;
    for (int64_t length = 1; sound && length <= out->starts.count; length++) {
        const int64_t start = out->starts.values[length - 1];
        const int64_t end = end_of(out, length);
        sound = start >= 0 && start <= end && end <= out->pool.count && (end - start) % length == 0;
        count += sound ? (end - start) / length : 0;
    }
    for (int64_t i = 0; sound && i < out->columns.count; i++) {
        sound = out->columns.values[i] >= 0 && out->columns.values[i] < INT64_MAX;
        out->width = sound ? mr_max(out->width, out->columns.values[i] + 1) : 0;
    }
    if (!sound || count != out->columns.count ||
        (out->weights && (int64_t)out->weights->count < out->width))
        return mr_fail(err, MR_INVALID,
                       "the pool, its counts, indexes and weights do not go together");
    return MR_OK;
}

static mr_status infer_ngrams(mr_call *call, mr_error *err)
{
    mr_shape shape = call->in[0]->shape;
    vocabulary words;
    if (call->in[0]->dtype == MR_STRING)
        return MR_OK;
    MR_TRY(mr_expect(call, 0, MR_ANY_TYPE, shape.rank == 1 ? 1 : 2, err));
    MR_TRY(read_vocabulary(&words, call, err));
    shape.dims[shape.rank - 1] = words.width;
    call->out[0]->shape = shape;
    return MR_OK;
}

/* The tokens of an occurrence are evenly spaced, with up to `most_skipped` others between them. */
static int64_t occurrences(const int64_t *gram, int64_t length, const int64_t *row, int64_t count,
                           int64_t most_skipped)
{
    int64_t found = 0;
    for (int64_t start = 0; start < count; start++) {
        const int64_t widest = length == 1 ? 1 : (count - 1 - start) / (length - 1);
        const int64_t steps = row[start] == gram[0] ? mr_min(widest - 1, most_skipped) + 1 : 0;
        if ((steps > 0 || start % 256 == 0) && mr_should_stop(256 + steps * length))
            break;
        for (int64_t step = 1; step <= steps; step++) {
            int64_t matched = 1;
            while (matched < length && row[start + matched * step] == gram[matched])
                matched++;
            found += matched == length;
        }
    }
    return found;
}

static void count_row(float *y, const int64_t *row, int64_t count, const vocabulary *words,
                      const mr_node *node)
{
    const int64_t shortest = mr_node_int(node, "min_gram_length", 1);
    const int64_t longest = mr_min(mr_node_int(node, "max_gram_length", 1), words->starts.count);
    const int64_t most_skipped = mr_node_int(node, "max_skip_count", 0);
    const int64_t *column = words->columns.values;
    for (int64_t length = 1; length <= longest; length++) {
        for (int64_t at = words->starts.values[length - 1]; at < end_of(words, length);
             at += length, column++) {
            if (length >= shortest)
                y[*column] +=
                    (float)occurrences(words->pool.values + at, length, row, count, most_skipped);
        }
    }
}

static mr_status run_ngrams(mr_call *call, mr_error *err)
{
    const mr_array *y = call->out[0];
    const mr_around x = mr_shape_around(&call->in[0]->shape, y->shape.rank - 1);
    const int mode = mr_choice(call, "mode", modes);
    const int64_t *tokens = NULL;
    vocabulary words;
    MR_TRY(read_vocabulary(&words, call, err));
    MR_TRY(mr_input_as(&tokens, call, 0, MR_I64, err));
    memset(y->data, 0, (size_t)mr_array_bytes(y));
    for (int64_t row = 0; row < x.outer && !mr_should_stop(words.pool.count); row++) {
        float *counts = mr_element(y, row * words.width);
        count_row(counts, tokens + row * x.length, x.length, &words, call->node);
        for (int64_t i = 0; mode != TF && i < words.width; i++) {
            const float frequency = mode == IDF && counts[i] > 0 ? 1 : counts[i];
            counts[i] = words.weights ? frequency * words.weights->floats[i] : frequency;
        }
    }
    return MR_OK;
}

const mr_op mr_ops_ngrams[] = {
    {.name = "TfIdfVectorizer",
     .since = 9,
     .min_inputs = 1,
     .max_inputs = 1,
     .attrs = "max_gram_length:i max_skip_count:i min_gram_length:i mode:s ngram_counts:I "
              "ngram_indexes:I pool_int64s:I pool_strings:S weights:F",
     .dtypes = MR_INDEX_TYPES,
     .supports = supports_ngrams,
     .result_types = ngrams_type,
     .infer = infer_ngrams,
     .run = run_ngrams},
    {0},
};
