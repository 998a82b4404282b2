/* See interpolate.h. */
#include "engine/ops/onnx/interpolate.h"

#include <math.h>

static double clamped(double x, double low, double high)
{
    return fmin(fmax(x, low), high);
}

/* Brings a coordinate that is outside the image into it, unless zeros lie there. */
static double brought_inside(double x, int64_t size, mr_interpolator how)
{
    const double low = how.align_corners ? 0 : -0.5;
    const double width = (double)(size - 1) - 2 * low;
    if (how.outside == MR_OUTSIDE_ZEROS || isnan(x) || (x >= low && x <= low + width))
        return x;
    if (how.outside == MR_OUTSIDE_BORDER || width == 0)
        return clamped(x, 0, (double)(size - 1));
    const double phase = fmod(fabs(x - low), 2 * width);
    return low + (phase <= width ? phase : 2 * width - phase);
}

/* Keys' cubic convolution kernel. */
static double cubic_weight(double distance)
{
    const double a = -0.75;
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return a * (((distance - 5) * distance + 8) * distance - 4);
}

static void add_axis(mr_taps *taps, double x, int64_t size, mr_interpolator how)
{
    enum {
        MAX_TAPS = 4
    };
    static const int tap_counts[] = {2, 1, MAX_TAPS};
    const bool cubic = how.interpolation == MR_INTERPOLATE_CUBIC;
    /* A cubic still curves for two pixels past the border, as in PyTorch and ONNX Runtime. */
    if (cubic && how.outside == MR_OUTSIDE_BORDER && !isnan(x))
        x = clamped(x, -2, (double)size + 1);
    else
        x = brought_inside(how.interpolation == MR_INTERPOLATE_NEAREST ? rint(x) : x, size, how);
    taps->undefined |= isnan(x) != 0;
    int64_t pixels[MAX_TAPS];
    double weights[MAX_TAPS];
    int added = 0;
    for (int i = 0; i < tap_counts[how.interpolation]; i++) {
        const double tap = floor(x) + i - cubic;
        const double pixel = brought_inside(tap, size, how);
        if (pixel >= 0 && pixel < (double)size) {
            pixels[added] = (int64_t)pixel;
            weights[added++] = cubic ? cubic_weight(fabs(x - tap)) : 1 - fabs(x - tap);
        }
    }
    /* Backwards, so that no entry is overwritten before it has been multiplied out. */
    for (int i = taps->count * added - 1; i >= 0; i--) {
        taps->offsets[i] = taps->offsets[i / added] * size + pixels[i % added];
        taps->weights[i] = taps->weights[i / added] * weights[i % added];
    }
    taps->count *= added;
}

void mr_taps_at(mr_taps *out, const double *point, const int64_t *dims, int rank,
                mr_interpolator how)
{
    out->count = 1;
    out->undefined = false;
    out->offsets[0] = 0;
    out->weights[0] = 1;
    for (int axis = 0; axis < rank; axis++)
        add_axis(out, point[axis], dims[axis], how);
}

double mr_taps_read(const mr_taps *taps, const double *image)
{
    double sum = taps->undefined ? NAN : 0;
    for (int i = 0; i < taps->count; i++)
        sum += taps->weights[i] * image[taps->offsets[i]];
    return sum;
}
