/* Common table expressions hide the views of the same names, so a rule needs no WHERE clause to
 * keep to the version that is being checked. */
#include "verify/hazards/team_rule.h"

#include <string.h>

enum {
    TIMEOUT_SECONDS = 30
};

static void narrow_views(mr_text *sql, const char *schema)
{
    static const char *const of_version[] = {"versions", "nodes", "attributes",        "tensors",
                                             "edges",    "tags",  "hazards_by_target", "results"};
    static const char model[] = "model = (SELECT m.name FROM main.model AS m "
                                "JOIN main.version AS v ON v.model_id = m.id WHERE v.id = ?1)";
    mr_text_format(sql,
                   "WITH hazards AS NOT MATERIALIZED (SELECT model, version, latest, target, "
                   "kind, position, node, op, tensor, victim, reader, certain, slot, "
                   "reader_position FROM %s.named_hazard WHERE analysis_id = ?2)",
                   schema);
    mr_text_format(sql, ", cases AS NOT MATERIALIZED (SELECT * FROM %s.cases WHERE %s)", schema,
                   model);
    for (size_t i = 0; i < MR_COUNT(of_version); i++)
        mr_text_format(sql,
                       ", %s AS NOT MATERIALIZED (SELECT * FROM %s.%s WHERE %s "
                       "AND version = (SELECT number FROM main.version WHERE id = ?1))",
                       of_version[i], schema, of_version[i], model);
}

mr_status mr_team_rule_open(mr_query *out, const char *sql, const mr_analysis *analysis,
                            mr_error *err)
{
    /* Alone first, so that a fault is reported in the rule's own terms, and to find its end. */
    mr_query alone = mr_query_open_untrusted(analysis->store, sql, MR_NO_ARGS, TIMEOUT_SECONDS);
    mr_text wrapped = {0};
    if (alone.stmt) {
        const char *statement = sqlite3_sql(alone.stmt);
        size_t length = strlen(statement);
        narrow_views(&wrapped, mr_store_overlaid(analysis->store) ? "temp" : "main");
        mr_text_add(&wrapped, " SELECT * FROM (");
        mr_text_append(&wrapped, statement, length - (length > 0 && statement[length - 1] == ';'));
        mr_text_add(&wrapped, "\n)");
    }
    mr_status status = mr_query_close(&alone, err);
    if (status == MR_OK)
        status = mr_text_status(&wrapped, err);
    if (status == MR_OK)
        *out = mr_query_open_untrusted(analysis->store, wrapped.bytes,
                                       MR_ARGS(mr_int(analysis->version_id), mr_int(analysis->id)),
                                       TIMEOUT_SECONDS);
    mr_text_free(&wrapped);
    return status;
}
