#include "api/public/call.h"

#include <string.h>

/* The character after the option's name in the list, or 0 if it is not there. */
static char mark_of(const char *name, const char *takes)
{
    for (; *takes; takes = strchr(takes, ' ') + 1) {
        const size_t length = strcspn(takes, "=* ");
        if (length == strlen(name) && strncmp(takes, name, length) == 0)
            return takes[length];
    }
    return 0;
}

static mr_status refuse_option(const char *name, const char *takes, mr_error *err)
{
    mr_text list = {0};
    for (; *takes; takes = strchr(takes, ' ') + 1)
        mr_text_format(&list, "%s%.*s", list.size ? ", " : "", (int)strcspn(takes, "=* "), takes);
    mr_error_set(err, "unknown option '%s'; this takes %s", name, mr_text_string(&list));
    mr_text_free(&list);
    return MR_INVALID;
}

static mr_status check_options(const mr_options *o, const char *takes, mr_error *err)
{
    for (size_t i = 0; i < o->count; i++) {
        const mr_option_pair *option = &o->items[i];
        const char mark = mark_of(option->name, takes);
        if (!mark)
            return refuse_option(option->name, takes, err);
        if ((mark == ' ') != !*option->value)
            return mr_fail(err, MR_INVALID, "option '%s' %s value", option->name,
                           mark == ' ' ? "takes no" : "needs a");
        if (mark == '=' && mr_option_at(o, option->name, 1))
            return mr_fail(err, MR_INVALID, "option '%s' takes one value", option->name);
    }
    return MR_OK;
}

mr_status mr_public_begin(mr_public_call *call, mr_store *store, mr_options *options,
                          const char *takes)
{
    mr_locale_enter();
    *call = (mr_public_call){.workspace.store = store};
    mr_options *o = call->options = options ? options : &call->no_options;
    o->observer = store && !o->own_observer.notice ? mr_store_observer(store) : &o->own_observer;
    return check_options(o, takes, &call->cause);
}

mr_status mr_public_begin_for(mr_public_call *call, mr_store *store, const char *name,
                              const char *value, const char *other_name, const char *other_value)
{
    MR_TRY(mr_public_begin(call, store, NULL, ""));
    if (value)
        MR_TRY(mr_options_add(call->options, name, value, &call->cause));
    return other_value ? mr_options_add(call->options, other_name, other_value, &call->cause)
                       : MR_OK;
}

mr_status mr_public_load(mr_public_call *call, const char *ref, mr_accepts accepts)
{
    mr_load_options load;
    MR_TRY(mr_options_load(&load, call->options, &call->cause));
    return mr_workspace_load(&call->loaded, &call->workspace, ref, accepts, &load, &call->cause);
}

mr_status mr_public_end(mr_public_call *call, mr_status status, mr_error *err)
{
    mr_loaded_close(call->loaded);
    mr_options_clear(&call->no_options);
    if (status != MR_OK)
        *err = call->cause;
    mr_locale_leave();
    return status;
}

mr_status mr_public_give_case(const mr_suite_case *item, mr_case_callback *each, void *context,
                              mr_error *err)
{
    const mr_outcome *outcome = &item->outcome;
    const mr_label summary = mr_outcome_summary(outcome);
    mr_text report = {0};
    mr_outcome_describe(&report, outcome);
    const mr_status status = mr_text_status(&report, err);
    const mr_case_info info = {.name = item->recording.name,
                               .passed = outcome->passed,
                               .max_error = outcome->max_error,
                               .report = mr_text_string(&report),
                               .model = item->version->label,
                               .summary = summary.text,
                               .verdict = mr_error_kind_name(outcome->judgement.verdict),
                               .noise_ratio = outcome->judgement.noise_ratio,
                               .culprit = outcome->judgement.culprit,
                               .override = item->override};
    if (status == MR_OK && each)
        MR_IN_HOST_LOCALE(each(context, &info));
    mr_text_free(&report);
    return status;
}
