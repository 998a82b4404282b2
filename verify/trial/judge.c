/* From the outputs of a run to its symptom. Wrong values outweigh a wrong shape, so that a search
 * does not drift from the one to the other. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "verify/noise/deviation.h"
#include "verify/trial/trial.h"

static bool is_real(const mr_array *array)
{
    return array->kind == MR_DENSE && mr_dtype_is_float(array->dtype);
}

/* Of the values that no mask has made huge. */
static double largest_of(const mr_array *array)
{
    return mr_deviation_within(array, array, 0, mr_mask_threshold(array)).signal_largest;
}

static bool is_model_output(const mr_graph *model, const char *name)
{
    for (int slot = 0; model && slot < model->main->output_count; slot++)
        if (strcmp(model->main->outputs[slot]->name, name) == 0)
            return true;
    return false;
}

/* A fixed tolerance was chosen for the model's outputs. Inner tensors have other magnitudes, and
 * rounding in them must not be taken for the failure, so their atol grows with their values. */
static mr_bounds bounds_for(const mr_tester *tester, const mr_named_array *expected)
{
    const mr_array *array = &expected->array;
    const bool fixed = tester->tolerance.kind == MR_TOLERANCE_FIXED;
    const double largest = is_real(array) ? largest_of(array) : 0;
    mr_bounds bounds =
        fixed ? mr_bounds_for(mr_element_dtype(array), &tester->tolerance) : (mr_bounds){0};
    if (fixed && is_real(array) && !is_model_output(tester->model, expected->name))
        bounds.atol = fmax(bounds.atol,
                           mr_bounds_for(array->dtype, &(mr_tolerance){0}).atol * fmax(1, largest));
    bounds.atol = fmax(bounds.atol, tester->floor * largest);
    bounds.atol = fmax(bounds.atol, is_real(array) ? tester->negligible : 0);
    return bounds;
}

/* The output, in the expected shape if it has that many elements. */
static mr_array reshaped(const mr_trial *trial, const mr_named_array *expected)
{
    mr_array actual = *mr_tensor_map_find(&trial->actual, expected->name);
    if (actual.kind == MR_DENSE && expected->array.kind == MR_DENSE &&
        mr_shape_count(&actual.shape) == mr_shape_count(&expected->array.shape))
        actual.shape = expected->array.shape;
    return actual;
}

static mr_status compare_values(mr_comparison *out, mr_trial *trial, const mr_tester *tester,
                                const mr_named_array *expected, mr_error *err)
{
    mr_array actual = reshaped(trial, expected);
    *out = mr_compare(&actual, &expected->array, bounds_for(tester, expected));
    if (out->verdict != MR_OTHER_VALUES || tester->tolerance.kind == MR_TOLERANCE_FIXED)
        return MR_OK;
    if (!trial->noise)
        MR_TRY(mr_noise_measure(&trial->noise, trial->graph, &trial->inputs,
                                tester->tolerance.precision, &trial->limits, err));
    mr_noise_untie(trial->noise, &trial->actual, &trial->expected);
    actual = reshaped(trial, expected);
    mr_noise_compare(out, trial->noise, expected->name, &actual, &expected->array);
    return MR_OK;
}

static void blame_output(mr_trial *trial, size_t index, mr_symptom_kind kind, const char *signature,
                         const mr_comparison *comparison)
{
    mr_symptom *symptom = &trial->symptom;
    mr_text text = {0};
    symptom->kind = kind;
    symptom->output = (int)index;
    (void)snprintf(symptom->signature, sizeof symptom->signature, "%s", signature);
    mr_comparison_describe(&text, comparison);
    mr_error_set(&symptom->what, "%s: %s", trial->expected.items[index].name,
                 mr_text_string(&text));
    mr_text_free(&text);
}

mr_status mr_trial_judge(mr_trial *trial, const mr_tester *tester, mr_error *err)
{
    mr_symptom *symptom = &trial->symptom;
    *symptom = (mr_symptom){.output = -1};
    for (size_t i = 0; i < trial->expected.count && (!trial->judged || i < trial->judged); i++) {
        const mr_named_array *expected = &trial->expected.items[i];
        const mr_array *actual = mr_tensor_map_find(&trial->actual, expected->name);
        const mr_comparison exact = mr_compare(actual, &expected->array, (mr_bounds){0});
        if (exact.verdict == MR_MATCHES)
            continue;
        mr_comparison values;
        MR_TRY(compare_values(&values, trial, tester, expected, err));
        if (values.verdict == MR_OTHER_VALUES) {
            blame_output(trial, i, MR_SYMPTOM_WRONG_VALUES, "", &values);
            symptom->misshapen = exact.verdict == MR_OTHER_FORM;
            return MR_OK;
        }
        if (symptom->kind == MR_SYMPTOM_WRONG_FORM)
            continue;
        symptom->kind = MR_SYMPTOM_ROUNDING;
        if (exact.verdict == MR_OTHER_FORM)
            blame_output(trial, i, MR_SYMPTOM_WRONG_FORM,
                         values.verdict == MR_MATCHES             ? "shape"
                         : actual->dtype != expected->array.dtype ? "type"
                                                                  : "size",
                         &exact);
    }
    return MR_OK;
}

double mr_trial_error(const mr_trial *trial)
{
    double worst = 0;
    for (size_t i = 0; i < trial->expected.count; i++) {
        const mr_array *expected = &trial->expected.items[i].array;
        const mr_array actual = reshaped(trial, &trial->expected.items[i]);
        if (!is_real(expected) || !is_real(&actual))
            continue;
        const mr_deviation d =
            mr_deviation_within(&actual, expected, 0, mr_mask_threshold(expected));
        worst = fmax(worst, d.unlike ? 1 : d.largest > 0 ? d.largest / d.signal_largest : 0);
    }
    return worst;
}
