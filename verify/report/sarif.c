/* A model has no lines, so a node is a logical location, and an explanation is a code flow. GitHub
 * shows no result without a region, so each has the start of its file. */
#include "verify/report/sarif.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/markup.h"
#include "base/name.h"
#include "base/sha256.h"

/* Takes over `text`. Paths and the rows of a team's rule need not be UTF-8. */
static json_t *string_of(mr_text *text)
{
    mr_arena arena = {0};
    json_t *string = text->failed ? NULL : json_string(mr_text_string(text));
    if (!string && !text->failed)
        string = json_string(mr_name_from_bytes(&arena, text->bytes, text->size));
    mr_arena_free(&arena);
    mr_text_free(text);
    return string;
}

static json_t *joined(const char *first, const char *between, const char *second)
{
    mr_text text = {0};
    mr_text_format(&text, "%s%s%s", first, between, second);
    return string_of(&text);
}

/* In a message, braces mark placeholders and square brackets links. */
static json_t *message(const char *first, const char *between, const char *second)
{
    const char *const parts[] = {first, between, second};
    mr_text text = {0};
    for (size_t i = 0; i < MR_COUNT(parts); i++)
        for (const char *at = parts[i]; *at; at++) {
            if (*at == '{' || *at == '}')
                mr_text_append(&text, at, 1);
            else if (at[0] == ']' && at[1] == '(')
                mr_text_add(&text, "\\");
            mr_text_append(&text, at, 1);
        }
    return json_pack("{so}", "text", string_of(&text));
}

static const char *without_dot(const char *path)
{
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    return path;
}

static json_t *uri_of(const char *path)
{
    mr_text uri = {0};
    path = without_dot(path);
    mr_text_add(&uri, path[0] == '/' ? "file://" : "");
    mr_url_add_path(&uri, path, strlen(path));
    return string_of(&uri);
}

static json_t *location(const mr_node *node, const char *model, const char *path)
{
    const char *name = node ? mr_node_label(node) : model;
    return json_pack(
        "{s{s{so} s{si si si si}} s[{so so ss}]}", "physicalLocation", "artifactLocation", "uri",
        uri_of(path), "region", "startLine", 1, "startColumn", 1, "endLine", 1, "endColumn", 1,
        "logicalLocations", "name", joined(name, "", ""), "fullyQualifiedName",
        joined(model, node ? "/" : "", node ? name : ""), "kind", node ? "element" : "module");
}

static json_t *code_flows(const mr_finding *finding, const char *model, const char *path)
{
    json_t *steps = json_array();
    for (size_t i = 0; i < finding->event_count; i++) {
        const mr_event *event = &finding->events[i];
        json_t *place = location(event->node, model, path);
        const int failed =
            json_object_set_new(place, "message", message(event->who, " ", event->what));
        if (json_array_append_new(steps, json_pack("{so}", "location", place)) != 0 || failed) {
            json_decref(steps);
            return NULL;
        }
    }
    return json_pack("[{s[{so}]}]", "threadFlows", "locations", steps);
}

static const char *help_for(const mr_kind *kind)
{
    if (!kind->name)
        return "Change the model or its plan until this finding is no longer reported.";
    if (kind->repair == MR_REPAIR_NONE)
        return "No copy repairs this. Change the model, its memory plan or the target.";
    return "A copy in front of the writer usually repairs this. 'modelrepo check' prints the "
           "command that adds it, and with --prove shows the outputs changing.";
}

static size_t rule_index(mr_sarif *log, const char *kind)
{
    json_t *id = joined(kind, "", "");
    size_t index = 0;
    while (index < json_array_size(log->rules) &&
           !json_equal(json_object_get(json_array_get(log->rules, index), "id"), id))
        index++;
    if (index == json_array_size(log->rules)) {
        const mr_kind *known = mr_kind_find(kind);
        json_t *rule = json_pack("{sO s{ss} s{ss} s{ss}}", "id", id, "shortDescription", "text",
                                 known->meaning, "fullDescription", "text", known->meaning, "help",
                                 "text", help_for(known));
        log->failed |= json_array_append_new(log->rules, rule) != 0;
    }
    json_decref(id);
    return index;
}

/* What tells one alert from another across uploads. A version's number and a node's position
 * change while the hazard stays, so they are left out. Equal ones are counted, as GitHub does. */
static json_t *fingerprint(mr_sarif *log, const mr_finding *finding, const char *model,
                           const char *path)
{
    const char *const parts[] = {finding->kind, finding->node ? mr_node_label(finding->node) : "",
                                 finding->tensor ? finding->tensor->name : finding->summary,
                                 finding->victim ? finding->victim->name : "",
                                 finding->reader ? mr_node_label(finding->reader) : ""};
    const char *number = strcmp(model, path) == 0 ? NULL : strrchr(model, ':');
    mr_hash hash = mr_hash_start();
    const char *name = number ? model : without_dot(path);
    mr_hash_add(&hash, name, number ? (size_t)(number - model) : strlen(name));
    for (size_t i = 0; i < MR_COUNT(parts); i++)
        mr_hash_add(&hash, parts[i], strlen(parts[i]) + 1);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    mr_hex hex;
    mr_hash_end(digest, &hash);
    mr_digest_to_hex(hex, digest);

    log->seen = log->seen ? log->seen : json_object();
    const json_int_t count = json_integer_value(json_object_get(log->seen, hex)) + 1;
    log->failed |= json_object_set_new(log->seen, hex, json_integer(count)) != 0;
    return json_sprintf("%.16s:%" JSON_INTEGER_FORMAT, hex, count);
}

static void add_result(mr_sarif *log, const mr_finding *finding, const char *level,
                       const char *model, const char *path)
{
    log->rules = log->rules ? log->rules : json_array();
    log->results = log->results ? log->results : json_array();
    json_t *result = json_pack(
        "{so sI ss so s[o] s{so} s{sb ss*}}", "ruleId", joined(finding->kind, "", ""), "ruleIndex",
        (json_int_t)rule_index(log, finding->kind), "level", level, "message",
        message(model, ": ", finding->summary), "locations", location(finding->node, model, path),
        "partialFingerprints", "primaryLocationLineHash", fingerprint(log, finding, model, path),
        "properties", "certain", finding->certain, "targetRule", finding->rule);
    if (finding->event_count > 0)
        log->failed |=
            json_object_set_new(result, "codeFlows", code_flows(finding, model, path)) != 0;
    log->failed |= json_array_append_new(log->results, result) != 0;
}

void mr_sarif_add(mr_sarif *log, const mr_finding *finding, const char *model, const char *path)
{
    add_result(log, finding, finding->certain ? "error" : "warning", model, path);
}

void mr_sarif_add_gap(mr_sarif *log, const mr_gap *gap, const char *model, const char *path)
{
    mr_arena arena = {0};
    const mr_finding finding = {.kind = MR_NOT_CHECKED, .summary = mr_gap_text(&arena, gap)};
    if (finding.summary)
        add_result(log, &finding, gap->hazard_count ? "error" : "note", model, path);
    log->failed |= !finding.summary;
    mr_arena_free(&arena);
}

mr_status mr_sarif_write(const mr_sarif *log, const char *path, bool complete, mr_error *err)
{
    json_t *run =
        json_pack("{s{s{ss ss so}} s[{sb}] so}", "tool", "driver", "name", "modelrepo", "version",
                  MR_VERSION, "rules", log->rules ? json_incref(log->rules) : json_array(),
                  "invocations", "executionSuccessful", complete, "results",
                  log->results ? json_incref(log->results) : json_array());
    json_t *whole = json_pack("{ss ss s[o]}", "$schema",
                              "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/"
                              "sarif-schema-2.1.0.json",
                              "version", "2.1.0", "runs", run);
    char *text = whole && !log->failed ? json_dumps(whole, JSON_INDENT(1)) : NULL;
    json_decref(whole);
    const mr_status status =
        text ? mr_file_write(path, text, strlen(text), err) : mr_no_memory(err);
    free(text);
    return status;
}

void mr_sarif_free(mr_sarif *log)
{
    json_decref(log->rules);
    json_decref(log->results);
    json_decref(log->seen);
    *log = (mr_sarif){0};
}
