#include "api/hunt.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "api/guard.h"
#include "base/file.h"
#include "verify/hunt/note.h"

static mr_status join(char out[PATH_MAX], const char *folder, const char *name, mr_error *err)
{
    return snprintf(out, PATH_MAX, "%s/%s", folder, name) < PATH_MAX
               ? MR_OK
               : mr_fail(err, MR_INVALID, "the path %.100s... is too long", folder);
}

/* Frees the text. */
static mr_status write_text(const char *folder, const char *name, mr_text *text, mr_error *err)
{
    char path[PATH_MAX];
    mr_status status = mr_text_status(text, err);
    if (status == MR_OK)
        status = join(path, folder, name, err);
    if (status == MR_OK)
        status = mr_file_write(path, text->bytes, text->size, err);
    mr_text_free(text);
    return status;
}

static mr_status write_note(const char *folder, const mr_hunt *hunt, const mr_bug *bug,
                            mr_error *err)
{
    char path[PATH_MAX];
    MR_TRY(join(path, folder, bug->folder, err));
    mr_text note = {0};
    mr_add_note(&note, bug, mr_text_string(&hunt->runtime));
    return write_text(path, "note.txt", &note, err);
}

static mr_status write_bug(void *folder, const mr_hunt *hunt, const mr_bug *bug, mr_error *err)
{
    char path[PATH_MAX];
    MR_TRY(join(path, folder, bug->folder, err));
    mr_status status = mr_trial_write(path, bug->failure.trial, &(mr_tester){0}, err);
    if (status == MR_OK)
        status = write_note(folder, hunt, bug, err);
    if (status != MR_OK)
        mr_folder_remove(path);
    return status;
}

/* The notes gain the duplicates that were found since. */
static mr_status write_results(const char *folder, const mr_hunt *hunt, mr_error *err)
{
    for (size_t i = 0; i < hunt->bug_count; i++)
        MR_TRY(write_note(folder, hunt, &hunt->bugs[i], err));
    mr_text target = {0};
    if (mr_rules_write(&target, &hunt->rules, mr_text_string(&hunt->runtime), err) != MR_OK)
        target.failed = true;
    return write_text(folder, MR_HUNTED_TARGET, &target, err);
}

/* Findings of two hunts could not be told apart, and the first one's target would be lost. */
static mr_status refuse_earlier_findings(const char *folder, mr_error *err)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return mr_fail_errno(err, "cannot read %s", folder);
    mr_status status = MR_OK;
    for (const struct dirent *entry; status == MR_OK && (entry = readdir(entries));)
        if (strncmp(entry->d_name, "bug-", strlen("bug-")) == 0)
            status = mr_fail(err, MR_INVALID,
                             "%s already holds the finding %s; remove it, or give another folder",
                             folder, entry->d_name);
    closedir(entries);
    return status;
}

mr_status mr_hunt_into(mr_hunt *out, const mr_workspace *workspace, const char *folder,
                       const mr_hunt_options *options, mr_error *err)
{
    *out = (mr_hunt){0};
    char target[PATH_MAX];
    MR_TRY(join(target, folder, MR_HUNTED_TARGET, err));
    const mr_job_files files = {.runner = options->runner->command, .outputs = {{target}}};
    MR_TRY(mr_guard_outputs(workspace, &files, err));
    MR_TRY(mr_folder_make(folder, err));
    MR_TRY(refuse_earlier_findings(folder, err));

    mr_hunt_options saving = *options;
    saving.found = write_bug;
    saving.context = (void *)folder;
    const mr_status status = mr_hunt_run(out, &saving, err);
    if (status == MR_OK)
        return write_results(folder, out, err);
    mr_error unwritten;
    if ((status == MR_INTERRUPTED || out->bug_count > 0) &&
        write_results(folder, out, &unwritten) != MR_OK)
        mr_notice(options->observer, "%s", unwritten.message);
    return status;
}
