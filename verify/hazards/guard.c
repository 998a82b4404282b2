/* Guards are SQL from a file, so they run in a database of their own that holds nothing but facts
 * about the graph, and within a budget. SQL's NULL carries "unknown" through them.
 *
 * Most guards look at one operand, whose facts are simply bound. The table `operands` is filled
 * only for a target that has subqueries or terms. */
#include "verify/hazards/guard.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "verify/hazards/pattern.h"

enum {
    /* The budget is counted in SQLite's steps, so that a busy machine gives the same verdict. */
    STEPS_PER_TICK = 1000,
    BASE_TICKS = 50000,
    TICKS_PER_NODE = 5,
    /* Single steps can be slow too. */
    BASE_SECONDS = 20,
    NODES_PER_SECOND = 1000,
    MAX_VALUE_BYTES = 65536,
    MAX_PATTERNS = 256
};

typedef struct guard {
    sqlite3_stmt *statement;
    uint64_t facts; /* the bits of those that it names */
} guard;

struct mr_guards {
    const mr_target *target;
    const mr_use_counts *uses; /* NULL when only checking */
    sqlite3 *db;
    int64_t ticks_left;
    mr_deadline deadline;
    mr_map patterns; /* by text: the counts of mr_pattern_count_readers */
    mr_arena arena;
    guard rules[];
};

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool mentions(const char *sql, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = sql ? strcasestr(sql, word) : NULL; at; at = strcasestr(at + 1, word))
        if ((at == sql || !is_word_character(at[-1])) && !is_word_character(at[length]))
            return true;
    return false;
}

static bool target_mentions(const mr_target *target, const char *word)
{
    for (size_t i = 0; i < target->term_count; i++)
        if (mentions(target->terms[i].sql, word))
            return true;
    for (size_t i = 0; i < target->rule_count; i++)
        if (mentions(target->rules[i].when, word))
            return true;
    return false;
}

static bool needs_table(const mr_target *target)
{
    return target->term_count > 0 || target_mentions(target, "operands");
}

bool mr_guards_reach(const mr_target *target, mr_fact_reach reach)
{
    for (size_t i = 0; i < mr_fact_count; i++)
        if (mr_facts[i].reach == reach && target_mentions(target, mr_facts[i].name))
            return true;
    return false;
}

bool mr_guards_are_plain(const mr_target *target)
{
    for (size_t i = 0; i < target->rule_count; i++)
        if (target->rules[i].effect == MR_RULE_PLACE || target->rules[i].effect == MR_RULE_COPY)
            return false;
    return !needs_table(target) && !target_mentions(target, "readers_in") &&
           !mr_guards_reach(target, MR_FACT_ALIAS) && !mr_guards_reach(target, MR_FACT_CHAIN);
}

/* Recognises only the plain way to ask about another operand of the same node. */
static bool reads_other_nodes(const char *sql)
{
    static const char table[] = "operands";
    for (const char *at = sql ? strcasestr(sql, table) : NULL; at; at = strcasestr(at + 1, table)) {
        int matched = 0;
        (void)sscanf(at, "operands WHERE position = this.position AND slot = %*[0-9] )%n",
                     &matched);
        if (!matched)
            return true;
    }
    return false;
}

bool mr_guards_see_other_readers(const mr_target *target)
{
    return !target->plain_guards || target_mentions(target, "readers") ||
           target_mentions(target, "later_readers") || target_mentions(target, "is_output");
}

bool mr_guards_see_other_nodes(const mr_target *target)
{
    for (size_t i = 0; i < target->term_count; i++)
        if (reads_other_nodes(target->terms[i].sql))
            return true;
    for (size_t i = 0; i < target->rule_count; i++)
        if (reads_other_nodes(target->rules[i].when))
            return true;
    return target_mentions(target, "readers_in");
}

static int on_progress(void *context)
{
    mr_guards *guards = context;
    mr_error ignored;
    return --guards->ticks_left < 0 || mr_deadline_check(&guards->deadline, "", &ignored) != MR_OK;
}

/* A repair checks again and again, so a guard must give the same answer each time. */
static int authorize(void *context, int action, const char *table, const char *function,
                     const char *database, const char *view)
{
    (void)context, (void)table, (void)database, (void)view;
    bool refused = action == SQLITE_FUNCTION && (strncasecmp(function, "random", 6) == 0 ||
                                                 strcasecmp(function, "load_extension") == 0);
    return refused || action == SQLITE_PRAGMA || action == SQLITE_ATTACH ? SQLITE_DENY : SQLITE_OK;
}

static void give_list(sqlite3_context *context, const mr_attr *attr)
{
    sqlite3_str *list = sqlite3_str_new(sqlite3_context_db_handle(context));
    sqlite3_str_appendall(list, "[");
    for (size_t i = 0; i < attr->count; i++)
        sqlite3_str_appendf(list, "%s%lld", i ? "," : "", (long long)attr->ints[i]);
    sqlite3_str_appendall(list, "]");
    if (sqlite3_str_errcode(list) != SQLITE_OK)
        sqlite3_result_error_code(context, sqlite3_str_errcode(list));
    else
        sqlite3_result_text(context, sqlite3_str_value(list), -1, SQLITE_TRANSIENT);
    sqlite3_free(sqlite3_str_finish(list));
}

/* attribute(position, name, default) */
static void give_attribute(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    const mr_graph *graph = ((const mr_guards *)sqlite3_user_data(context))->uses->sharing->graph;
    int64_t position = sqlite3_value_int64(values[0]);
    const char *name = (const char *)sqlite3_value_text(values[1]);
    bool exists = name && position >= 0 && position < graph->node_count;
    const mr_attr *attr = exists ? mr_node_attr(graph->nodes[position], name) : NULL;
    if (!attr)
        sqlite3_result_value(context, values[2]);
    else if (attr->type == MR_ATTR_INT)
        sqlite3_result_int64(context, attr->ints[0]);
    else if (attr->type == MR_ATTR_FLOAT)
        sqlite3_result_double(context, attr->floats[0]);
    else if (attr->type == MR_ATTR_STRING)
        sqlite3_result_text(context, attr->strings[0].bytes, -1, SQLITE_STATIC);
    else if (attr->type == MR_ATTR_INTS)
        give_list(context, attr);
}

/* dim(tensor, axis) */
static void give_dim(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    const mr_sharing *sharing = ((const mr_guards *)sqlite3_user_data(context))->uses->sharing;
    const int64_t id = sqlite3_value_int64(values[0]);
    if (sqlite3_value_type(values[0]) == SQLITE_NULL ||
        sqlite3_value_type(values[1]) == SQLITE_NULL || id < 0 ||
        id >= sharing->graph->tensor_count)
        return;
    const mr_shape shape =
        mr_shape_seen(sharing->graph->tensors[id], sharing->target->doubts_declarations);
    if (shape.rank == MR_UNKNOWN)
        return;
    int64_t axis = sqlite3_value_int64(values[1]);
    axis += axis < 0 ? shape.rank : 0;
    const int64_t size = axis >= 0 && axis < shape.rank ? shape.dims[axis] : 0;
    if (size >= 0)
        sqlite3_result_int64(context, size);
}

static mr_status find_pattern(int **out, mr_guards *guards, const char *text, mr_error *err)
{
    *out = mr_map_get(&guards->patterns, text);
    if (*out)
        return MR_OK;
    if (guards->patterns.count == MAX_PATTERNS)
        return mr_fail(err, MR_LIMIT, "a target may have %d patterns", MAX_PATTERNS);
    MR_TRY(mr_pattern_count_readers(out, &guards->arena, text, guards->uses->sharing, err));
    const char *key = mr_arena_string(&guards->arena, text);
    return key && mr_map_put(&guards->patterns, &guards->arena, key, *out) ? MR_OK
                                                                           : mr_no_memory(err);
}

/* readers_in(tensor, pattern) */
static void give_readers_in(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    mr_guards *guards = sqlite3_user_data(context);
    const int64_t id = sqlite3_value_int64(values[0]);
    const char *text = (const char *)sqlite3_value_text(values[1]);
    if (!text || sqlite3_value_type(values[0]) == SQLITE_NULL || id < 0 ||
        id >= guards->uses->sharing->graph->tensor_count)
        return;
    int *readers = NULL;
    mr_error err;
    const mr_status status = find_pattern(&readers, guards, text, &err);
    if (status == MR_OK)
        sqlite3_result_int(context, readers[id]);
    else if (status == MR_NO_MEMORY)
        sqlite3_result_error_nomem(context);
    else
        sqlite3_result_error(context, err.message, -1);
}

/* Finds the slips that SQL would not: in a dtype's name, and in a pattern that no graph has yet
 * made a guard ask about. */
static mr_status check_texts(const char *sql, mr_error *err)
{
    for (const char *at = strcasestr(sql, "readers_in"); at;
         at = strcasestr(at + 1, "readers_in")) {
        int start = 0;
        (void)sscanf(at, "%*[a-zA-Z_] (%*[^,(], '%n", &start);
        if (start)
            MR_TRY(mr_pattern_check(at + start, strcspn(at + start, "'"), err));
    }
    return mr_guard_check_dtypes(sql, err);
}

static mr_status fail_unknown_name(const mr_guards *guards, const char *name, mr_error *err)
{
    const char *dot = strrchr(name, '.');
    mr_suggestion closest = {.word = dot ? dot + 1 : name};
    for (size_t i = 0; i < mr_fact_count; i++)
        mr_suggestion_try(&closest, mr_facts[i].name);
    for (size_t i = 0; i < guards->target->term_count; i++)
        mr_suggestion_try(&closest, guards->target->terms[i].name);
    if (closest.best && strcmp(closest.best, closest.word) == 0)
        return mr_fail(err, MR_INVALID, "'%s' cannot be used there", name);
    if (closest.best)
        return mr_fail(err, MR_INVALID, "unknown name '%s'; did you mean '%s'?", name,
                       closest.best);
    return mr_fail(err, MR_INVALID, "unknown name '%s'; docs/targets.md lists what a guard sees",
                   name);
}

static mr_status fail(const mr_guards *guards, int rc, mr_error *err)
{
    static const char no_column[] = "no such column: ";
    const char *message = sqlite3_errmsg(guards->db);
    if (rc == SQLITE_NOMEM)
        return mr_no_memory(err);
    if (rc == SQLITE_INTERRUPT) {
        MR_TRY(mr_deadline_check(&guards->deadline, "it", err));
        return mr_fail(err, MR_LIMIT, "it takes too long, and was stopped");
    }
    if (strncmp(message, no_column, strlen(no_column)) != 0)
        return mr_fail(err, MR_INVALID, "%s", message);
    /* Newer versions of SQLite keep a name's double quotes, and follow it with advice. */
    const char *start = message + strlen(no_column);
    const char *end = *start == '"' ? strrchr(++start, '"') : NULL;
    char name[sizeof err->message];
    snprintf(name, sizeof name, "%.*s", (int)(end ? (size_t)(end - start) : strlen(start)), start);
    return fail_unknown_name(guards, name, err);
}

/* Prepares and empties `sql`. */
static mr_status prepare(sqlite3_stmt **out, mr_guards *guards, mr_text *sql, mr_error *err)
{
    mr_status status = mr_text_status(sql, err);
    const char *rest = "";
    int rc = status == MR_OK ? sqlite3_prepare_v2(guards->db, sql->bytes, -1, out, &rest) : 0;
    if (rc != SQLITE_OK)
        status = fail(guards, rc, err);
    else if (*rest)
        status = mr_fail(err, MR_INVALID, "it must be one expression");
    mr_text_free(sql);
    return status;
}

static mr_status run(mr_guards *guards, mr_text *sql, mr_error *err)
{
    sqlite3_stmt *statement = NULL;
    mr_status status = prepare(&statement, guards, sql, err);
    int rc = status == MR_OK ? sqlite3_step(statement) : SQLITE_DONE;
    if (rc != SQLITE_DONE)
        status = fail(guards, rc, err);
    sqlite3_finalize(statement);
    return status;
}

/* Binds fact k as parameter k + 1, for each bit k of `facts`, and takes one step. */
static int step_with(sqlite3_stmt *statement, uint64_t facts, const mr_site *operand)
{
    sqlite3_reset(statement);
    int rc = SQLITE_OK;
    for (size_t i = 0; i < mr_fact_count && rc == SQLITE_OK; i++) {
        if (!(facts >> i & 1))
            continue;
        mr_arg value = mr_fact_value(operand, i);
        if (value.type == SQLITE_INTEGER)
            rc = sqlite3_bind_int64(statement, (int)i + 1, value.integer);
        else if (value.type == SQLITE_TEXT)
            rc = sqlite3_bind_text(statement, (int)i + 1, value.bytes, -1, SQLITE_STATIC);
        else
            rc = sqlite3_bind_null(statement, (int)i + 1);
    }
    return rc == SQLITE_OK ? sqlite3_step(statement) : rc;
}

static mr_status insert_operands(mr_guards *guards, sqlite3_stmt *insert, uint64_t facts,
                                 mr_error *err)
{
    const mr_graph *graph = guards->uses->sharing->graph;
    for (int position = 0; position < graph->node_count; position++) {
        mr_site operand = {.uses = guards->uses, .node = graph->nodes[position]};
        for (; operand.slot < operand.node->input_count; operand.slot++) {
            if (!operand.node->inputs[operand.slot])
                continue;
            int rc = step_with(insert, facts, &operand);
            if (rc != SQLITE_DONE)
                return fail(guards, rc, err);
        }
    }
    return MR_OK;
}

/* Columns that nothing names stay NULL. */
static mr_status fill_table(mr_guards *guards, mr_error *err)
{
    uint64_t facts = 3;
    mr_text sql = {0};
    mr_text_add(&sql, "INSERT INTO operands VALUES (?1, ?2");
    for (size_t i = 2; i < mr_fact_count && mr_facts[i].reach != MR_FACT_CHAIN; i++) {
        mr_text_format(&sql, ", ?%zu", i + 1);
        facts |= (uint64_t)target_mentions(guards->target, mr_facts[i].name) << i;
    }
    mr_text_add(&sql, ")");
    sqlite3_stmt *insert = NULL;
    mr_status status = prepare(&insert, guards, &sql, err);
    if (status == MR_OK)
        status = insert_operands(guards, insert, facts, err);
    sqlite3_finalize(insert);
    return status;
}

static mr_status add_term(mr_guards *guards, const mr_term *term, mr_error *err)
{
    MR_TRY(check_texts(term->sql, err));
    mr_text sql = {0};
    sqlite3_stmt *trial = NULL; /* before its column exists, so that a term cannot use itself */
    mr_text_format(&sql, "SELECT (%s\n) FROM operands AS this", term->sql);
    mr_status status = prepare(&trial, guards, &sql, err);
    sqlite3_finalize(trial);
    MR_TRY(status);
    mr_text_format(&sql, "ALTER TABLE operands ADD COLUMN [%s]", term->name);
    MR_TRY(run(guards, &sql, err));
    mr_text_format(&sql, "UPDATE operands AS this SET [%s] = (%s\n)", term->name, term->sql);
    return run(guards, &sql, err);
}

static mr_status make_table(mr_guards *guards, mr_error *err)
{
    static const char *const keys[] = {"tensor", "alias", "result"};
    const mr_target *target = guards->target;
    mr_text sql = {0};
    mr_text_add(&sql, "BEGIN");
    MR_TRY(run(guards, &sql, err));
    mr_text_add(&sql, "CREATE TABLE operands (");
    for (size_t i = 0; i < mr_fact_count && mr_facts[i].reach != MR_FACT_CHAIN; i++)
        mr_text_format(&sql, "%s, ", mr_facts[i].name);
    mr_text_add(&sql, "PRIMARY KEY (position, slot)) WITHOUT ROWID");
    MR_TRY(run(guards, &sql, err));
    if (guards->uses)
        MR_TRY(fill_table(guards, err));
    for (size_t i = 0; i < MR_COUNT(keys); i++) {
        if (!target_mentions(target, keys[i]))
            continue;
        mr_text_format(&sql, "CREATE INDEX by_%s ON operands (%s, position)", keys[i], keys[i]);
        MR_TRY(run(guards, &sql, err));
    }
    for (size_t i = 0; i < target->term_count; i++) {
        mr_status status = add_term(guards, &target->terms[i], err);
        if (status != MR_OK)
            return mr_fail_in(err, status, "term '%s'", target->terms[i].name);
    }
    return MR_OK;
}

static mr_status prepare_rule(guard *out, mr_guards *guards, const char *when, mr_error *err)
{
    MR_TRY(check_texts(when, err));
    /* Only as a condition do AND and OR stop early, which spares the subqueries. */
    mr_text sql = {0};
    mr_text_format(&sql, "SELECT CASE WHEN (%s\n) THEN 1 WHEN NOT (%s\n) THEN 0 END", when, when);
    mr_text_add(&sql, " FROM (SELECT ?1 AS position, ?2 AS slot");
    out->facts = 3;
    for (size_t i = 2; i < mr_fact_count; i++)
        if (mentions(when, mr_facts[i].name)) {
            out->facts |= (uint64_t)1 << i;
            mr_text_format(&sql, ", ?%zu AS %s", i + 1, mr_facts[i].name);
        }
    for (size_t i = 0; i < guards->target->term_count; i++) {
        const char *name = guards->target->terms[i].name;
        if (mentions(when, name))
            mr_text_format(
                &sql, ", (SELECT [%s] FROM operands WHERE position = ?1 AND slot = ?2) AS [%s]",
                name, name);
    }
    mr_text_add(&sql, ") AS this");
    return prepare(&out->statement, guards, &sql, err);
}

static mr_status open_database(mr_guards *guards, mr_error *err)
{
    static const struct {
        const char *name;
        int count;
        void (*give)(sqlite3_context *, int, sqlite3_value **);
    } functions[] = {
        {"attribute", 3, give_attribute}, {"dim", 2, give_dim}, {"readers_in", 2, give_readers_in}};
    int nodes = guards->uses ? guards->uses->sharing->graph->node_count : 0;
    guards->ticks_left = BASE_TICKS + (int64_t)nodes * TICKS_PER_NODE;
    guards->deadline = mr_deadline_after(BASE_SECONDS + (double)nodes / NODES_PER_SECOND);
    int rc =
        sqlite3_open_v2(":memory:", &guards->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    for (size_t i = 0; i < MR_COUNT(functions) && rc == SQLITE_OK; i++)
        rc = sqlite3_create_function(guards->db, functions[i].name, functions[i].count, SQLITE_UTF8,
                                     guards, functions[i].give, NULL, NULL);
    if (rc != SQLITE_OK)
        return fail(guards, rc, err);
    /* Otherwise a misspelt name in double quotes would pass for a string. */
    sqlite3_db_config(guards->db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_limit(guards->db, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_set_authorizer(guards->db, authorize, NULL);
    sqlite3_progress_handler(guards->db, STEPS_PER_TICK, on_progress, guards);
    return needs_table(guards->target) ? make_table(guards, err) : MR_OK;
}

static mr_status fail_in_rule(mr_status status, const mr_target *target, size_t rule, mr_error *err)
{
    return mr_fail_in(err, status, "rule %zu: when \"%.120s\"", rule + 1, target->rules[rule].when);
}

static mr_status prepare_rules(mr_guards *guards, mr_error *err)
{
    const mr_target *target = guards->target;
    if (target->term_count > 0)
        MR_TRY(open_database(guards, err));
    for (size_t i = 0; i < target->rule_count; i++) {
        if (!target->rules[i].when)
            continue;
        if (!guards->db)
            MR_TRY(open_database(guards, err));
        mr_status status = prepare_rule(&guards->rules[i], guards, target->rules[i].when, err);
        if (status != MR_OK)
            return fail_in_rule(status, target, i, err);
    }
    return MR_OK;
}

mr_status mr_guards_open(mr_guards **out, const mr_target *target, const mr_use_counts *uses,
                         mr_error *err)
{
    mr_guards *guards = calloc(1, sizeof *guards + target->rule_count * sizeof(guard));
    if (!guards)
        return mr_no_memory(err);
    guards->target = target;
    guards->uses = uses;
    mr_status status = prepare_rules(guards, err);
    if (status == MR_OK)
        *out = guards;
    else
        mr_guards_close(guards);
    return status;
}

void mr_guards_close(mr_guards *guards)
{
    if (!guards)
        return;
    for (size_t i = 0; i < guards->target->rule_count; i++)
        sqlite3_finalize(guards->rules[i].statement);
    sqlite3_close(guards->db);
    mr_arena_free(&guards->arena);
    free(guards);
}

mr_status mr_guards_check(const mr_target *target, mr_error *err)
{
    mr_guards *guards = NULL;
    mr_status status = mr_guards_open(&guards, target, NULL, err);
    mr_guards_close(guards);
    return status;
}

mr_status mr_guard_holds(mr_answer *out, mr_guards *guards, size_t rule, const mr_site *operand,
                         mr_error *err)
{
    const guard *test = &guards->rules[rule];
    *out = MR_YES;
    if (!test->statement)
        return MR_OK;
    int rc = step_with(test->statement, test->facts, operand);
    if (rc != SQLITE_ROW)
        return fail_in_rule(fail(guards, rc, err), guards->target, rule, err);
    if (sqlite3_column_type(test->statement, 0) == SQLITE_NULL)
        *out = MR_MAYBE;
    else if (!sqlite3_column_int(test->statement, 0))
        *out = MR_NO;
    return MR_OK;
}
