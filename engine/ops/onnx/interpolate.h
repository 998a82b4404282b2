/* Reading an image between its pixels. A stencil lists the pixels around one point with their
 * weights; it is built an axis at a time and then serves every channel. */
#ifndef MR_ENGINE_OPS_ONNX_INTERPOLATE_H
#define MR_ENGINE_OPS_ONNX_INTERPOLATE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    MR_STENCIL_AXES = 4,
    MR_STENCIL_TAPS = 256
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

typedef struct mr_stencil {
    int count;
    bool undefined; /* the point is not a number */
    int64_t offsets[MR_STENCIL_TAPS];
    double weights[MR_STENCIL_TAPS];
} mr_stencil;

/* `point` has a coordinate in pixels for each of at most MR_STENCIL_AXES `dims`. */
void mr_stencil_at(mr_stencil *out, const double *point, const int64_t *dims, int rank,
                   mr_interpolator how);

double mr_stencil_read(const mr_stencil *stencil, const double *image);

#endif
