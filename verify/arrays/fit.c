/* Fitting the user's arrays to a graph. NumPy makes float64 and int64 unless told otherwise, so
 * those are converted where nothing is lost that the graph could have used. */
#include "verify/arrays/inputs.h"

#include <math.h>

#include "engine/graph/convert.h"

typedef struct fitting {
    const mr_tensor_map *given;
    const char *origin;
    const mr_graph *graph;
    mr_side side;
    const mr_observer *observer;
    const mr_tensor_map *seen; /* may be NULL */
} fitting;

static bool shape_allowed(const mr_shape *shape, const mr_shape *declared)
{
    if (declared->rank < 0)
        return true;
    if (declared->rank != shape->rank)
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (declared->dims[axis] >= 0 && declared->dims[axis] != shape->dims[axis])
            return false;
    return true;
}

static bool convertible(mr_dtype to, mr_dtype from)
{
    if (from == MR_F64)
        return mr_dtype_in(to, MR_FLOATS);
    /* NumPy has no bfloat16, so such a file more likely holds its bits than its values. */
    if (from == MR_U16 && to == MR_BF16)
        return false;
    return mr_dtype_in(from, MR_INTEGERS) &&
           mr_dtype_in(to, MR_NUMBERS | MR_ONLY(MR_BOOL) | MR_ONLY(MR_I4) | MR_ONLY(MR_U4));
}

/* A float may be rounded but not overflow; an integer must stay what it was. */
static bool survived(const mr_array *to, const mr_array *from, int64_t index)
{
    const double before = mr_get_double(from->data, from->dtype, index);
    const double after = mr_get_double(to->data, to->dtype, index);
    if (from->dtype == MR_F64)
        return !isfinite(before) || isfinite(after);
    return before == after &&
           mr_get_int(from->data, from->dtype, index) == mr_get_int(to->data, to->dtype, index);
}

static mr_status convert(mr_array *out, const mr_array *array, mr_dtype dtype, mr_error *err)
{
    const int64_t count = mr_shape_count(&array->shape);
    MR_TRY(mr_array_new(out, dtype, &array->shape, err));
    mr_convert(out->data, dtype, array->data, array->dtype, count);
    for (int64_t i = 0; i < count; i++) {
        if (!survived(out, array, i)) {
            mr_array_free(out);
            return mr_fail(err, MR_INVALID,
                           "the model needs %s, and the %s value %.17g does not fit",
                           mr_dtype_name(dtype), mr_dtype_name(array->dtype),
                           mr_get_double(array->data, array->dtype, i));
        }
    }
    return MR_OK;
}

static bool form_allowed(const mr_array *array, const mr_array *type)
{
    if (array->kind == MR_NOTHING)
        return type->optional || type->kind == MR_NOTHING || type->dtype == MR_DTYPE_UNKNOWN;
    if (type->kind == MR_OPAQUE || type->kind == MR_NOTHING || type->dtype == MR_DTYPE_UNKNOWN)
        return true;
    if (array->kind != type->kind)
        return false;
    if (array->kind == MR_SEQUENCE)
        return array->item_count == 0 || array->items[0].dtype == type->dtype;
    return shape_allowed(&array->shape, &type->shape) &&
           (array->dtype == type->dtype || convertible(type->dtype, array->dtype));
}

static mr_status fit_one(mr_tensor_map *out, const fitting *f, const mr_tensor *tensor,
                         mr_error *err)
{
    const mr_array *array = mr_tensor_map_find(f->given, tensor->name);
    const mr_array *seen = f->seen ? mr_tensor_map_find(f->seen, tensor->name) : NULL;
    mr_array as_seen = tensor->value;
    const mr_array *type = &as_seen;
    if (seen && mr_shape_same(&seen->shape, &array->shape))
        as_seen.shape = seen->shape;
    if (!form_allowed(array, type))
        return mr_fail(err, MR_INVALID, "%s: %s '%s' is %s, but the model needs %s", f->origin,
                       mr_side_name(f->side), tensor->name, mr_array_label(array).text,
                       mr_array_label(type).text);
    if (array->kind != MR_DENSE || type->kind != MR_DENSE || type->dtype == MR_DTYPE_UNKNOWN ||
        array->dtype == type->dtype)
        return mr_tensor_map_add_copy(out, tensor->name, array, err);

    mr_array converted;
    const mr_status status = convert(&converted, array, type->dtype, err);
    if (status != MR_OK)
        return mr_fail_in(err, status, "%s: %s '%s'", f->origin, mr_side_name(f->side),
                          tensor->name);
    mr_notice(f->observer, "%s: %s '%s' converted from %s to %s", f->origin, mr_side_name(f->side),
              tensor->name, mr_dtype_name(array->dtype), mr_dtype_name(type->dtype));
    return mr_tensor_map_add(out, tensor->name, &converted, err);
}

static void add_name(mr_text *list, const char *name)
{
    mr_text_format(list, "%s'%s'", list->size ? ", " : "", name);
}

static mr_status require_all(const fitting *f, mr_tensor *const *tensors, int count, mr_error *err)
{
    mr_text missing = {0};
    mr_text present = {0};
    int missing_count = 0;
    for (int i = 0; i < count; i++) {
        if (!mr_tensor_map_find(f->given, tensors[i]->name) && !tensors[i]->value.optional) {
            add_name(&missing, tensors[i]->name);
            missing_count++;
        }
    }
    for (size_t i = 0; missing_count && i < f->given->count; i++)
        add_name(&present, f->given->items[i].name);
    if (missing_count)
        mr_error_set(err, "%s: missing %s%s %s; it holds %s", f->origin, mr_side_name(f->side),
                     missing_count > 1 ? "s" : "", mr_text_string(&missing),
                     present.size ? mr_text_string(&present) : "no arrays");
    mr_text_free(&missing);
    mr_text_free(&present);
    return missing_count ? MR_INVALID : MR_OK;
}

/* One file often holds inputs and outputs together, so only a name that the graph does not know
 * at all is worth a notice. An input with a default is taken if it is given. */
static mr_status fit_others(mr_tensor_map *out, const fitting *f, mr_error *err)
{
    mr_arena arena = {0};
    mr_map tensors = {0};
    mr_status status = MR_OK;
    for (int i = 0; status == MR_OK && i < f->graph->tensor_count; i++) {
        mr_tensor *tensor = f->graph->tensors[i];
        if (!tensor->block->owner && !mr_map_put(&tensors, &arena, tensor->name, tensor))
            status = mr_no_memory(err);
    }
    for (size_t i = 0; status == MR_OK && i < f->given->count; i++) {
        const char *name = f->given->items[i].name;
        const mr_tensor *tensor = mr_map_get(&tensors, name);
        if (!tensor)
            mr_notice(f->observer, "%s: ignoring '%s', which the model does not have", f->origin,
                      name);
        else if (tensor->replaceable && f->side == MR_INPUTS && !mr_tensor_map_find(out, name))
            status = fit_one(out, f, tensor, err);
    }
    mr_arena_free(&arena);
    return status;
}

static mr_status fit_all(mr_tensor_map *out, const fitting *f, mr_error *err)
{
    const mr_block *main = f->graph->main;
    mr_tensor *const *tensors = f->side == MR_INPUTS ? main->inputs : main->outputs;
    const int count = f->side == MR_INPUTS ? main->input_count : main->output_count;
    MR_TRY(require_all(f, tensors, count, err));
    for (int i = 0; i < count; i++) {
        mr_array nothing = {.kind = MR_NOTHING, .optional = true, .dtype = tensors[i]->value.dtype};
        MR_TRY(mr_tensor_map_find(f->given, tensors[i]->name)
                   ? fit_one(out, f, tensors[i], err)
                   : mr_tensor_map_add(out, tensors[i]->name, &nothing, err));
    }
    return fit_others(out, f, err);
}

mr_status mr_arrays_fit(mr_tensor_map *out, const mr_tensor_map *given, const char *origin,
                        const mr_graph *graph, mr_side side, const mr_observer *observer,
                        mr_error *err)
{
    return fit_all(out, &(fitting){given, origin, graph, side, observer, NULL}, err);
}

mr_status mr_outputs_fit(mr_tensor_map *out, const mr_tensor_map *given, const mr_tensor_map *seen,
                         const char *origin, const mr_graph *graph, const mr_observer *observer,
                         mr_error *err)
{
    return fit_all(out, &(fitting){given, origin, graph, MR_OUTPUTS, observer, seen}, err);
}

mr_status mr_arrays_read_fitted(mr_tensor_map *out, const char *path, const mr_graph *graph,
                                mr_side side, const mr_observer *observer, mr_error *err)
{
    mr_tensor_map given = {0};
    mr_status status = mr_arrays_read(&given, path, graph, side, observer, err);
    if (status == MR_OK)
        status = mr_arrays_fit(out, &given, path, graph, side, observer, err);
    mr_tensor_map_free(&given);
    return status;
}
