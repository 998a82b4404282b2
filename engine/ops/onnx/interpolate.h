/* Reading an image between its pixels. A taps lists the pixels around one point with their
 * weights; it is built an axis at a time and then serves every channel. */
#ifndef MR_ENGINE_OPS_ONNX_INTERPOLATE_H
#define MR_ENGINE_OPS_ONNX_INTERPOLATE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MR_MAX_TAP_AXES = 4,
    MR_MAX_TAPS = 256
};

typedef enum mr_interpolation {
    MR_INTERPOLATE_LINEAR,
    MR_INTERPOLATE_NEAREST,
    MR_INTERPOLATE_CUBIC
} mr_interpolation;

/* What lies outside the image. */
typedef enum mr_outside {
    MR_OUTSIDE_ZEROS,
    MR_OUTSIDE_BORDER,
    MR_OUTSIDE_REFLECTION
} mr_outside;

typedef struct mr_interpolator {
    mr_interpolation interpolation;
    mr_outside outside;
    bool align_corners; /* the image ends at the centres of its outer pixels, not half a pixel on */
} mr_interpolator;

typedef struct mr_taps {
    int count;
    bool undefined; /* the point is not a number */
    int64_t offsets[MR_MAX_TAPS];
    double weights[MR_MAX_TAPS];
} mr_taps;

/* `point` has a coordinate in pixels for each of at most MR_MAX_TAP_AXES `dims`. */
void mr_taps_at(mr_taps *out, const double *point, const int64_t *dims, int rank,
                mr_interpolator how);

double mr_taps_read(const mr_taps *taps, const double *image);

#endif
