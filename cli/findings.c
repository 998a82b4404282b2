#include "cli/findings.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "cli/rows.h"
#include "verify/hazards/team_rule.h"

enum {
    MAX_RULE_BYTES = 1 << 20,
    MAX_ALIGNED_WIDTH = 48
};

static void log_finding(const cli_findings *to, const mr_finding *finding)
{
    const mr_loaded_model *loaded = to->loaded;
    to->c->findings = true;
    if (to->sarif)
        mr_sarif_add(to->sarif, finding, loaded->label,
                     loaded->store ? cli_store_path(to->c) : loaded->label);
}

static json_t *position_json(const mr_node *node)
{
    return node ? json_integer(node->position) : json_null();
}

/* A row of the hazards view, and what the view does not have. */
static json_t *hazard_json(const cli_findings *to, const mr_finding *finding, const mr_proof *proof)
{
    const mr_loaded_model *loaded = to->loaded;
    const mr_node *node = finding->node;
    json_t *row = json_pack(
        "{so sI si ss ss so ss? ss? ss ss ss? si so so}", "model",
        cli_json_string(loaded->version.model), "version", (json_int_t)loaded->version.number,
        "latest", to->latest, "target", loaded->target->name, "kind", finding->kind, "position",
        position_json(node), "node", node ? node->name : NULL, "op", node ? node->op : NULL,
        "tensor", finding->tensor->name, "victim", finding->victim->name, "reader",
        finding->reader ? finding->reader->name : NULL, "certain", finding->certain, "slot",
        finding->slot < 0 ? json_null() : json_integer(finding->slot), "reader_position",
        position_json(finding->reader));
    int failed = 0;
    if (!finding->rule)
        failed |= json_object_set_new(row, "explanation", cli_json_string(finding->summary));
    if (finding->source)
        failed |= json_object_set_new(row, "source", cli_json_string(finding->source));
    if (finding->advice)
        failed |= json_object_set_new(row, "advice", cli_json_string(finding->advice));
    if (cli_has(to->c, "prove"))
        failed |= json_object_set_new(row, "proven", json_boolean(proof && proof->happened));
    if (proof)
        failed |= json_object_update_new(row, json_pack("{si sI}", "outputs_changed",
                                                        proof->outputs_changed, "elements_changed",
                                                        (json_int_t)proof->elements_changed));
    to->c->out_of_memory |= failed != 0;
    return row;
}

static const char *step_text(cli *c, const mr_event *event)
{
    return event->node ? cli_format(c, "(step %d)", event->node->position) : "";
}

static int widest(int width, const char *text)
{
    const size_t length = strlen(text);
    return length > (size_t)width && length <= MAX_ALIGNED_WIDTH ? (int)length : width;
}

static void print_events(cli *c, const mr_finding *finding)
{
    int who_width = 0;
    int step_width = 0;
    for (size_t i = 0; i < finding->event_count; i++) {
        who_width = widest(who_width, finding->events[i].who);
        step_width = widest(step_width, step_text(c, &finding->events[i]));
    }
    for (size_t i = 0; i < finding->event_count; i++) {
        const mr_event *event = &finding->events[i];
        cli_print(c, "  %-*s %-*s %s", who_width, event->who, step_width, step_text(c, event),
                  event->what);
        if (event->role == MR_EVENT_WRITES)
            cli_print_styled(c, CLI_FAINT, "    %s, %s", finding->node->op, finding->rule);
        cli_print(c, "\n");
    }
}

static void print_hazard(const cli_findings *to, const mr_finding *finding, const mr_proof *proof)
{
    cli *c = to->c;
    cli_print_styled(c, CLI_STRONG, "%s  ", to->loaded->label);
    cli_print_styled(c, CLI_BAD, "%s", finding->kind);
    cli_print(c, "%s\n", finding->certain ? "" : " (uncertain)");
    print_events(c, finding);
    if (finding->event_count == 0)
        cli_print(c, "  %s\n", finding->summary);
    if (finding->source)
        cli_print(c, "  source: %s\n", finding->source);
    if (finding->advice)
        cli_print(c, "  note: %s\n", finding->advice);
    if (proof) {
        mr_text text = {0};
        mr_proof_describe(&text, proof, to->loaded->graph);
        cli_print(c, "  proof: %s\n", mr_text_string(&text));
        c->out_of_memory |= text.failed;
        mr_text_free(&text);
    }
}

void cli_report_hazard(const cli_findings *to, const mr_finding *finding, const mr_proof *proof)
{
    log_finding(to, finding);
    if (to->c->json)
        cli_json_append(to->c, "hazards", hazard_json(to, finding, proof));
    else
        print_hazard(to, finding, proof);
}

/* "name = conv1, op = Conv" */
static const char *row_text(cli *c, json_t *row)
{
    const char *text = "";
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at)) {
        const json_t *value = json_object_iter_value(at);
        char *number = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        const char *shown = json_is_string(value) ? json_string_value(value) : number;
        c->out_of_memory |= !shown;
        text = cli_format(c, "%s%s%s = %s", text, *text ? ", " : "", json_object_iter_key(at),
                          shown ? shown : "");
        free(number);
    }
    return text;
}

static void report_row(const cli_findings *to, const char *rule, json_t *row)
{
    cli *c = to->c;
    const mr_loaded_model *loaded = to->loaded;
    mr_finding finding = {.kind = rule, .certain = true, .summary = row_text(c, row)};
    const json_t *position = json_object_get(row, "position");
    if (json_is_integer(position) && json_integer_value(position) >= 0 &&
        json_integer_value(position) < loaded->graph->node_count)
        finding.node = loaded->graph->nodes[json_integer_value(position)];
    log_finding(to, &finding);
    print_hazard(to, &finding, NULL);
    cli_json_append(c, "findings",
                    json_pack("{so sI so sO}", "model", cli_json_string(loaded->version.model),
                              "version", (json_int_t)loaded->version.number, "rule",
                              cli_json_string(rule), "row", row));
}

/* Puts the rows under the key "rows" of `holder`, as the sql command would print them. */
static mr_status collect_rows(json_t *holder, const cli_findings *to, const char *sql,
                              mr_error *err)
{
    mr_query query;
    MR_TRY(mr_team_rule_open(&query, sql, &to->loaded->analysis, err));
    json_t *printed = to->c->json;
    to->c->json = holder;
    const mr_status status = cli_print_rows(to->c, &query, &(cli_rows){.key = "rows"}, err);
    to->c->json = printed;
    return status;
}

mr_status cli_report_rule(size_t *count, const cli_findings *to, const char *path, mr_error *err)
{
    mr_text sql = {0};
    json_t *holder = json_object();
    mr_status status =
        holder ? mr_file_read_text(&sql, path, MAX_RULE_BYTES, err) : mr_no_memory(err);
    if (status == MR_OK) {
        status = collect_rows(holder, to, mr_text_string(&sql), err);
        if (status != MR_OK)
            mr_error_prefix(err, "%s", path);
    }
    const json_t *rows = json_object_get(holder, "rows");
    *count = status == MR_OK ? json_array_size(rows) : 0;
    for (size_t i = 0; i < *count; i++)
        report_row(to, mr_path_base(path), json_array_get(rows, i));
    json_decref(holder);
    mr_text_free(&sql);
    return status;
}
