/* A pattern is kept as its items in the order of its text, so each comes after the node that reads
 * it. Matching takes them in that order, and backs up to try a node's operands the other way. */
#include "verify/hazards/pattern.h"

#include <ctype.h>
#include <string.h>

enum {
    MAX_ITEMS = 48,
    MAX_UNORDERED = 10, /* each doubles the worst search */
    MAX_WORD_BYTES = 64
};

typedef struct item {
    char name[MAX_WORD_BYTES]; /* empty if it has none */
    char op[MAX_WORD_BYTES];   /* empty for any tensor */
    bool constant;
    bool unordered;
    int reader; /* an earlier item; -1 for the first */
    int slot;
    int same_as; /* the first item of this name */
} item;

typedef struct pattern {
    item items[MAX_ITEMS];
    int count;
    int unordered_count;
    const char *at; /* while it is parsed */
    const char *end;
} pattern;

static void skip_spaces(pattern *p)
{
    while (p->at < p->end && isspace((unsigned char)*p->at))
        p->at++;
}

static bool takes(pattern *p, char c)
{
    skip_spaces(p);
    const bool found = p->at < p->end && *p->at == c;
    p->at += found;
    return found;
}

static mr_status expected(const pattern *p, const char *what, mr_error *err)
{
    return mr_fail(err, MR_INVALID, "the pattern needs %s before \"%.*s\"", what,
                   (int)(p->end - p->at), p->at);
}

static mr_status read_word(char *out, pattern *p, mr_error *err)
{
    size_t length = 0;
    skip_spaces(p);
    for (; p->at < p->end && length < MAX_WORD_BYTES - 1 &&
           (isalnum((unsigned char)*p->at) || (*p->at && strchr("_.*", *p->at)));
         p->at++)
        out[length++] = *p->at;
    out[length] = '\0';
    return length ? MR_OK : expected(p, "a name or an operator", err);
}

static mr_status read_item(pattern *p, int reader, int slot, mr_error *err);

static mr_status read_operands(pattern *p, int index, mr_error *err)
{
    const bool unordered = p->items[index].unordered;
    if (unordered && ++p->unordered_count > MAX_UNORDERED)
        return mr_fail(err, MR_INVALID, "a pattern may have %d pairs of braces", MAX_UNORDERED);
    if (!unordered && takes(p, ')'))
        return MR_OK;
    int count = 0;
    do
        MR_TRY(read_item(p, index, count++, err));
    while (takes(p, ','));
    if (unordered && count != 2)
        return mr_fail(err, MR_INVALID, "braces in a pattern hold two operands");
    return takes(p, unordered ? '}' : ')') ? MR_OK : expected(p, unordered ? "}" : ")", err);
}

static mr_status read_item(pattern *p, int reader, int slot, mr_error *err)
{
    if (p->count == MAX_ITEMS)
        return mr_fail(err, MR_INVALID, "a pattern may have %d nodes and operands", MAX_ITEMS);
    const int index = p->count++;
    item *it = &p->items[index];
    *it = (item){.reader = reader, .slot = slot, .same_as = index};
    char word[MAX_WORD_BYTES];
    MR_TRY(read_word(word, p, err));
    const bool named = takes(p, '=');
    if (named) {
        memcpy(it->name, word, sizeof word);
        MR_TRY(read_word(word, p, err));
    }
    it->unordered = takes(p, '{');
    const bool is_node = it->unordered || takes(p, '(');
    if (!is_node && (named || reader < 0 || isupper((unsigned char)word[0])))
        return expected(p, "an operator's operands", err);
    it->constant = !is_node && strcmp(word, "const") == 0;
    if (is_node || !(it->constant || strcmp(word, "_") == 0))
        memcpy(is_node ? it->op : it->name, word, sizeof word);
    for (int i = index - 1; it->name[0] && i >= 0; i--)
        if (strcmp(p->items[i].name, it->name) == 0)
            it->same_as = i;
    if (!is_node)
        return MR_OK;
    if (it->same_as != index)
        return mr_fail(err, MR_INVALID, "the pattern uses '%s' before it defines it", it->name);
    MR_TRY(mr_operator_name_check(it->op, err));
    return read_operands(p, index, err);
}

static mr_status parse(pattern *p, const char *text, size_t length, mr_error *err)
{
    *p = (pattern){.at = text, .end = text + length};
    MR_TRY(read_item(p, -1, 0, err));
    skip_spaces(p);
    return p->at == p->end ? MR_OK : expected(p, "to end", err);
}

mr_status mr_pattern_check(const char *text, size_t length, mr_error *err)
{
    pattern p;
    return parse(&p, text, length, err);
}

typedef struct match {
    const pattern *pattern;
    const mr_sharing *sharing;
    const mr_node *nodes[MAX_ITEMS]; /* by item */
    const mr_tensor *tensors[MAX_ITEMS];
    bool swapped[MAX_ITEMS];
} match;

static int slot_of(const match *m, const item *it)
{
    return m->swapped[it->reader] ? 1 - it->slot : it->slot;
}

static bool match_from(match *m, int index);

static bool match_node(match *m, int index, const mr_node *node)
{
    const item *it = &m->pattern->items[index];
    if (!node || mr_node_is_copy(node) ||
        !mr_operator_name_matches(it->op, node, m->sharing->graph->format) ||
        (index > 0 && node->block != m->nodes[0]->block))
        return false;
    m->nodes[index] = node;
    for (int swapped = 0; swapped <= it->unordered; swapped++) {
        m->swapped[index] = swapped;
        if (match_from(m, index + 1))
            return true;
    }
    return false;
}

static bool match_from(match *m, int index)
{
    if (index == m->pattern->count)
        return true;
    const item *it = &m->pattern->items[index];
    const mr_node *reader = m->nodes[it->reader];
    const int slot = slot_of(m, it);
    const mr_tensor *tensor = m->tensors[index] =
        slot < reader->input_count ? reader->inputs[slot] : NULL;
    if (!tensor || tensor != m->tensors[it->same_as] ||
        (it->constant && !mr_is_constant(m->sharing, tensor)))
        return false;
    return it->op[0] ? match_node(m, index, tensor->producer) : match_from(m, index + 1);
}

/* `counted` has a list of flags for each node, since matches may have operands in common. */
static mr_status count_match(int *readers, bool **counted, mr_arena *arena, const match *m,
                             mr_error *err)
{
    const item *items = m->pattern->items;
    for (int i = 1; i < m->pattern->count; i++) {
        const mr_node *reader = m->nodes[items[i].reader];
        bool **flags = &counted[reader->position];
        const int slot = slot_of(m, &items[i]);
        if (!items[items[i].same_as].op[0] || (*flags && (*flags)[slot]))
            continue;
        MR_TRY(mr_effect_flag(flags, arena, reader, slot, err));
        readers[m->tensors[i]->id]++;
    }
    return MR_OK;
}

mr_status mr_pattern_count_readers(int **out, mr_arena *arena, const char *text,
                                   const mr_sharing *sharing, mr_error *err)
{
    const mr_graph *graph = sharing->graph;
    pattern p;
    MR_TRY(parse(&p, text, strlen(text), err));
    *out = mr_arena_alloc(arena, (size_t)graph->tensor_count, sizeof **out);
    bool **counted = (bool **)mr_arena_alloc(arena, (size_t)graph->node_count, sizeof(bool *));
    if (!*out || !counted)
        return mr_no_memory(err);
    match m = {.pattern = &p, .sharing = sharing};
    for (int position = 0; position < graph->node_count; position++)
        if (match_node(&m, 0, graph->nodes[position]))
            MR_TRY(count_match(*out, counted, arena, &m, err));
    return MR_OK;
}
