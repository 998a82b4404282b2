#include "cli/findings.h"

#include <string.h>

enum {
    MAX_ALIGNED_WIDTH = 48
};

static json_t *position_json(const mr_node *node)
{
    return node ? json_integer(node->position) : json_null();
}

/* A row of the hazards view, and what the view does not have. */
static json_t *hazard_json(cli *c, const mr_loaded_model *loaded, bool latest,
                           const mr_finding *finding, const mr_proof *proof)
{
    const mr_node *node = finding->node;
    json_t *row = json_pack(
        "{so sI si ss ss so ss? ss? ss ss ss? si so so}", "model",
        mr_json_string(loaded->version.model), "version", (json_int_t)loaded->version.number,
        "latest", latest, "target", loaded->target->name, "kind", finding->kind, "position",
        position_json(node), "node", node ? node->name : NULL, "op", node ? node->op : NULL,
        "tensor", finding->tensor->name, "victim", finding->victim->name, "reader",
        finding->reader ? finding->reader->name : NULL, "certain", finding->certain, "slot",
        finding->slot < 0 ? json_null() : json_integer(finding->slot), "reader_position",
        position_json(finding->reader));
    int failed = 0;
    if (!finding->rule)
        failed |= json_object_set_new(row, "explanation", mr_json_string(finding->summary));
    if (finding->source)
        failed |= json_object_set_new(row, "source", mr_json_string(finding->source));
    if (finding->advice)
        failed |= json_object_set_new(row, "advice", mr_json_string(finding->advice));
    if (cli_has(c, "prove"))
        failed |= json_object_set_new(row, "proven", json_boolean(proof && proof->happened));
    if (proof && !proof->past_limit)
        failed |= json_object_update_new(row, json_pack("{si sI}", "outputs_changed",
                                                        proof->outputs_changed, "elements_changed",
                                                        (json_int_t)proof->elements_changed));
    c->out_of_memory |= failed != 0;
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

static void print_finding(cli *c, const mr_loaded_model *loaded, const mr_finding *finding,
                          const mr_proof *proof)
{
    cli_print_styled(c, CLI_STRONG, "%s  ", loaded->label);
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
        mr_proof_describe(&text, proof);
        cli_print(c, "  proof: %s\n", mr_text_string(&text));
        c->out_of_memory |= text.failed;
        mr_text_free(&text);
    }
}

const char *cli_no_hazards(const mr_loaded_model *loaded)
{
    return loaded->gaps.count > 0 ? "partly checked: no hazards found" : "no hazards";
}

void cli_print_gaps(cli *c, const mr_loaded_model *loaded)
{
    if (!json_object_get(c->json, "unchecked"))
        cli_json_set(c, "unchecked", json_array());
    for (size_t i = 0; i < loaded->gaps.count; i++) {
        const mr_gap *gap = &loaded->gaps.items[i];
        cli_print_styled(c, gap->hazard_count ? CLI_BAD : CLI_STRONG, "  not checked: ");
        cli_print(c, "%s\n", gap->reason);
        if (gap->command)
            cli_print(c, "    remedy: %s\n", gap->command);
        cli_json_append(
            c, "unchecked",
            json_pack("{so sI ss ss so so sI}", "model", mr_json_string(loaded->version.model),
                      "version", (json_int_t)loaded->version.number, "target", loaded->target->name,
                      "kind", gap->kind, "reason", mr_json_string(gap->reason), "remedy",
                      mr_json_string(gap->command), "hazards", (json_int_t)gap->hazard_count));
    }
}

/* As the hazards view has it. */
static json_t *not_checked_json(const mr_loaded_model *loaded, bool latest)
{
    return json_pack("{so sI si ss ss sn sn sn sn sn sn si sn sn}", "model",
                     mr_json_string(loaded->version.model), "version",
                     (json_int_t)loaded->version.number, "latest", latest, "target",
                     loaded->target->name, "kind", MR_NOT_CHECKED, "position", "node", "op",
                     "tensor", "victim", "reader", "certain", 0, "slot", "reader_position");
}

static void print_clean(cli *c, const mr_loaded_model *loaded, const mr_check_part *part)
{
    cli_print_styled(c, CLI_STRONG, "%s  ", loaded->label);
    if (part->kind == MR_CHECK_RULE)
        cli_print_styled(c, CLI_GOOD, "passes");
    else
        cli_print_styled(c, loaded->gaps.count ? CLI_STRONG : CLI_GOOD, "%s",
                         cli_no_hazards(loaded));
    static const char *const lead[] = {[MR_CHECK_TARGET] = " under target",
                                       [MR_CHECK_EMBEDDED_PLAN] = " in its plan",
                                       [MR_CHECK_PLAN] = " in the plan",
                                       [MR_CHECK_RULE] = ""};
    cli_print(c, "%s %s\n", lead[part->kind], part->name);
}

static void advise_fix(cli *c, const mr_loaded_model *loaded, const mr_finding *findings,
                       size_t count)
{
    bool uncertain = false;
    bool repairable = false;
    for (size_t i = 0; i < count; i++) {
        uncertain |= !findings[i].certain;
        repairable |= !findings[i].advice;
    }
    if (uncertain)
        cli_print(c,
                  "  uncertain: a shape or a bound is unknown; --dim or --shape may settle it\n");
    if (repairable)
        cli_print(c, "  repair: %s\n", mr_loaded_repair_hint(loaded).text);
}

static json_t *rule_json(const mr_loaded_model *loaded, const mr_finding *finding, json_t *row)
{
    return json_pack("{so sI so sO}", "model", mr_json_string(loaded->version.model), "version",
                     (json_int_t)loaded->version.number, "rule", mr_json_string(finding->kind),
                     "row", row);
}

static void print_part(cli *c, const mr_loaded_model *loaded, const mr_check_result *result,
                       const mr_check_part *part)
{
    const mr_finding *findings = &result->findings[part->first];
    for (size_t i = 0; i < part->count; i++) {
        const mr_proof *proof = part->proofs ? &part->proofs[i] : NULL;
        if (!c->json)
            print_finding(c, loaded, &findings[i], proof);
        else if (part->kind == MR_CHECK_RULE)
            cli_json_append(c, "findings",
                            rule_json(loaded, &findings[i], json_array_get(part->rows, i)));
        else
            cli_json_append(c, "hazards",
                            hazard_json(c, loaded, result->latest, &findings[i], proof));
    }
    if (part->kind == MR_CHECK_TARGET || part->kind == MR_CHECK_EMBEDDED_PLAN)
        advise_fix(c, loaded, findings, part->count);
    else if (part->kind == MR_CHECK_PLAN)
        cli_print(c, "  repair: change the plan, or write one with: %s\n",
                  mr_hint(loaded->store_path, "plan", loaded->label,
                          cli_format(c, "%s%s-o new-plan.csv", loaded->given_options,
                                     *loaded->given_options ? " " : ""))
                      .text);
}

void cli_print_check(cli *c, const mr_loaded_model *loaded, const mr_check_result *result)
{
    for (size_t i = 0; i < result->part_count; i++) {
        if (result->parts[i].count == 0)
            print_clean(c, loaded, &result->parts[i]);
        else
            print_part(c, loaded, result, &result->parts[i]);
    }
    if (result->part_count == 0 && result->not_checked_count > 0)
        cli_print(c, "%s  hazards lie outside its analysis under target %s\n", loaded->label,
                  loaded->target->name);
    cli_print_gaps(c, loaded);
    for (size_t i = 0; i < result->not_checked_count; i++)
        cli_json_append(c, "hazards", not_checked_json(loaded, result->latest));
}
