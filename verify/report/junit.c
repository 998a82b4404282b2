#include "verify/report/junit.h"

#include <string.h>

#include "base/file.h"
#include "base/markup.h"

static void add_lines(mr_text *out, const char *lines)
{
    while (*lines) {
        const size_t length = strcspn(lines, "\n");
        mr_markup_add(out, lines, length);
        mr_text_add(out, "\n");
        lines += length + (lines[length] == '\n');
    }
}

/* Only the first line of the value. */
static void add_attribute(mr_text *out, const char *name, const char *value)
{
    mr_text_format(out, " %s=\"", name);
    mr_markup_add(out, value, strcspn(value, "\n"));
    mr_text_add(out, "\"");
}

static void add_totals(mr_text *out, const mr_suite_case *cases, size_t count)
{
    size_t failures = 0;
    size_t errors = 0;
    double seconds = 0;
    for (size_t i = 0; i < count; i++) {
        errors += cases[i].status != MR_OK;
        failures += cases[i].status == MR_OK && !cases[i].outcome.passed;
        seconds += cases[i].seconds;
    }
    mr_text_format(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\">\n", count,
                   failures, errors, seconds);
}

static void add_failure(mr_text *out, const mr_suite_case *item)
{
    const char *element = item->status == MR_OK ? "failure" : "error";
    mr_text details = {0};
    mr_outcome_describe(&details, &item->outcome);
    mr_text_format(out, "      <%s", element);
    add_attribute(out, "message", mr_text_string(&details));
    mr_text_add(out, ">");
    add_lines(out, mr_text_string(&details));
    mr_text_format(out, "</%s>\n", element);
    out->failed |= details.failed;
    mr_text_free(&details);
}

static void add_case(mr_text *out, const mr_suite_case *item)
{
    mr_text_add(out, "    <testcase");
    add_attribute(out, "classname", item->version->model);
    add_attribute(out, "name", item->recording.name);
    const mr_judgement *judgement = &item->outcome.judgement;
    const bool bare = item->outcome.passed && !item->override && !judgement->doubtful;
    mr_text_format(out, " time=\"%.3f\"%s>\n", item->seconds, bare ? "/" : "");
    if (bare)
        return;
    if (!item->outcome.passed)
        add_failure(out, item);
    if (item->override || judgement->doubtful) {
        mr_text_add(out, "      <system-out>");
        add_lines(out, judgement->doubtful ? judgement->notes : "");
        if (item->override)
            mr_markup_format(out, "tolerance overridden by %s", item->override);
        mr_text_add(out, "</system-out>\n");
    }
    mr_text_add(out, "    </testcase>\n");
}

mr_status mr_junit_write(const char *path, const mr_suite *suite, mr_error *err)
{
    mr_text xml = {0};
    mr_text_add(&xml, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"modelrepo\"");
    add_totals(&xml, suite->cases, suite->count);
    for (size_t first = 0, end = 0; first < suite->count; first = end) {
        while (end < suite->count && suite->cases[end].version == suite->cases[first].version)
            end++;
        mr_text_add(&xml, "  <testsuite");
        add_attribute(&xml, "name", suite->cases[first].version->label);
        add_totals(&xml, &suite->cases[first], end - first);
        for (size_t i = first; i < end; i++)
            add_case(&xml, &suite->cases[i]);
        mr_text_add(&xml, "  </testsuite>\n");
    }
    mr_text_add(&xml, "</testsuites>\n");
    mr_status status = mr_text_status(&xml, err);
    if (status == MR_OK)
        status = mr_file_write(path, xml.bytes, xml.size, err);
    mr_text_free(&xml);
    return status;
}
