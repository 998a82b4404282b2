/* Operations become operators. A recipe's names for them and for their options are the schema's,
 * apart from case, underscores and a few aliases. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "engine/graph/convert.h"
#include "import/tflite/recipe/compiler.h"
#include "import/tflite/schema.h"

static const struct {
    const char *in_recipe;
    const char *in_schema;
} aliases[] = {{"L2Normalize", "L2_NORMALIZATION"},
               {"l2norm", "L2_NORMALIZATION"},
               {"squeeze_dim", "squeeze_dims"},
               {"adjoint_lhs", "adj_x"},
               {"adjoint_rhs", "adj_y"}};

/* Whether the first `length` letters of `word` match `name`. */
static bool matches_name(const char *word, size_t length, const char *name)
{
    for (size_t i = 0; i < MR_COUNT(aliases); i++)
        if (strlen(aliases[i].in_recipe) == length &&
            strncmp(aliases[i].in_recipe, word, length) == 0)
            return strcmp(aliases[i].in_schema, name) == 0;
    for (size_t i = 0; i < length; i++) {
        if (word[i] == '_')
            continue;
        name += *name == '_';
        if (toupper((unsigned char)word[i]) != *name++)
            return false;
    }
    return *name == '\0';
}

static mr_tfl_code_entry code_of(mr_document *d, const mr_field *operation)
{
    const mr_field *type = mr_field_require(d, operation, "type");
    const mr_field *version = mr_field_find(operation, "version");
    const mr_field *custom = mr_field_find(operation, "custom_code");
    const char *word = mr_field_string(d, type);
    mr_tfl_code_entry entry = {.version = version ? mr_field_int(d, version, 1, INT32_MAX) : 1};
    if (custom || strcmp(mr_field_string(d, mr_field_find(operation, "extype")), "Custom") == 0)
        return (mr_tfl_code_entry){MR_TFL_CUSTOM, entry.version,
                                   custom ? mr_field_string(d, custom) : word};
    for (; entry.code < mr_tfl_code_count(); entry.code++)
        if (matches_name(word, strlen(word), mr_tfl_operator_of(entry.code).name))
            return entry;
    if (type)
        mr_document_fail(d, MR_INVALID, type->place,
                         "'%s' is no built-in operator; a custom one needs extype: \"Custom\"",
                         word);
    return entry;
}

static int64_t index_of_code(mr_recipe_compiler *c, const mr_tfl_code_entry *entry)
{
    mr_arena *arena = &c->document.arena;
    const char *key = mr_arena_format(arena, "%" PRId64 " %" PRId64 " %s", entry->code,
                                      entry->version, entry->custom ? entry->custom : "");
    const int64_t *known = key ? mr_map_get(&c->code_indices, key) : NULL;
    if (known)
        return *known;
    int64_t *index = key ? mr_arena_copy(arena, &c->code_count, sizeof *index) : NULL;
    if (!index || !mr_map_put(&c->code_indices, arena, key, index) ||
        !mr_arena_grow(arena, (void *)&c->codes, (size_t)c->code_count, sizeof *entry)) {
        c->builder.bytes.failed = true;
        return 0;
    }
    c->codes[c->code_count] = *entry;
    return c->code_count++;
}

/* What this message calls an option. */
static const char *name_in(const mr_field *options, const mr_tfl_option *option)
{
    for (size_t i = 0; i < MR_COUNT(aliases); i++)
        if (strcmp(aliases[i].in_schema, option->name) == 0 &&
            mr_field_find(options, aliases[i].in_recipe))
            return aliases[i].in_recipe;
    return option->name;
}

static int64_t bits_of(mr_document *d, const mr_field *field, const mr_tfl_option *option)
{
    int64_t bits = 0;
    if (option->kind == MR_TFL_FLOAT) {
        mr_set_double(&bits, MR_F32, 0, field ? mr_field_real(d, field) : option->in_recipe);
        return bits;
    }
    if (!field || option->kind == MR_TFL_INTS)
        return (int64_t)option->in_recipe;
    if (option->choices)
        return mr_field_choice(d, field, option->choices);
    return option->kind == MR_TFL_BOOL ? mr_field_bool(d, field)
                                       : mr_field_int(d, field, INT32_MIN, INT32_MAX);
}

/* Recipes have no strings among their options. Those come last. */
static bool in_recipes(const mr_tfl_option *option)
{
    return option->name && option->kind != MR_TFL_STRING;
}

static void check_options(mr_document *d, const mr_field *message, const mr_tfl_operator *known)
{
    const char *names[MR_BUILD_MAX_SLOTS + 1] = {0};
    if (known->name && strcmp(known->name, "CUSTOM") != 0 &&
        !matches_name(message->name, strlen(message->name) - strlen("_options"), known->name))
        mr_document_fail(d, MR_INVALID, message->name_place, "%s are not the options of %s",
                         message->name, known->name);
    for (int i = 0; in_recipes(&known->options[i]); i++) {
        const char *name = name_in(message, &known->options[i]);
        const bool repeats = known->options[i].kind == MR_TFL_INTS;
        const char *pattern = repeats ? mr_arena_format(&d->arena, "%s*", name) : NULL;
        names[i] = pattern ? pattern : name;
    }
    mr_field_allow(d, message, names);
}

static void add_options(mr_recipe_compiler *c, int64_t from, const mr_field *message,
                        const mr_tfl_option *options)
{
    mr_fields fields = {0};
    for (const mr_tfl_option *option = options; in_recipes(option); option++)
        mr_fields_set(
            &fields, option->slot, mr_tfl_option_size(option),
            bits_of(&c->document, mr_field_find(message, name_in(message, option)), option));
    mr_build_table(&c->builder, from, &fields);
    for (const mr_tfl_option *option = options; option->name; option++)
        if (option->kind == MR_TFL_INTS)
            mr_recipe_add_ints(c, fields.at[option->slot], message, name_in(message, option),
                               INT32_MIN);
}

void mr_recipe_add_operation(mr_recipe_compiler *compiler, int64_t from, const mr_field *operation,
                             const mr_map *operands)
{
    mr_document *d = &compiler->document;
    MR_ALLOW(d, operation, "type", "input*", "output*", "version", "custom_code", "extype",
             "*_options");
    const mr_tfl_code_entry code = code_of(d, operation);
    const mr_tfl_operator known = mr_tfl_operator_of(code.code);
    if (d->status != MR_OK)
        return;
    const mr_field *options = operation->first;
    while (options && !strstr(options->name, "_options"))
        options = options->next;
    if (options)
        check_options(d, options, &known);

    mr_fields fields = {0};
    mr_fields_refer(&fields, MR_SLOT(MR_OPERATOR_INPUTS) | MR_SLOT(MR_OPERATOR_OUTPUTS) |
                                 (known.tag ? MR_SLOT(MR_OPERATOR_OPTIONS) : 0));
    mr_fields_set(&fields, MR_OPERATOR_CODE, 4, index_of_code(compiler, &code));
    mr_fields_set(&fields, MR_OPERATOR_TAG, 1, known.tag);
    mr_build_table(&compiler->builder, from, &fields);
    mr_recipe_add_indices(compiler, fields.at[MR_OPERATOR_INPUTS], operation, "input", operands);
    mr_recipe_add_indices(compiler, fields.at[MR_OPERATOR_OUTPUTS], operation, "output", operands);
    if (known.tag)
        add_options(compiler, fields.at[MR_OPERATOR_OPTIONS], options, known.options);
}
