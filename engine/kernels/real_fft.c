/* A signal's even and odd samples are the two parts of a complex one of half the length. That is
 * transformed by radix 2, and the spectrum is then separated from the result. */
#include "engine/kernels/real_fft.h"

#include <math.h>

#include "base/budget.h"
#include "base/checked.h"
#include "engine/kernels/maths.h"

enum {
    LANES = 2 /* each holds a signal of its own */
};

typedef double lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

typedef struct phasor {
    lanes real;
    lanes imaginary;
} phasor;

static phasor same_in_all(double real, double imaginary)
{
    return (phasor){{real, real}, {imaginary, imaginary}};
}

static phasor product(phasor a, phasor b)
{
    return (phasor){a.real * b.real - a.imaginary * b.imaginary,
                    a.real * b.imaginary + a.imaginary * b.real};
}

/* Half a clockwise turn in `count` steps. Its first eighth is mirrored into the rest. */
static void fill_roots(phasor *roots, int64_t count)
{
    const int64_t quarter = count / 2;
    for (int64_t i = 0; 2 * i <= quarter && mr_keeps_going(i); i++) {
        const double angle = M_PI * (double)i / (double)count;
        const double cosine = mr_cos(angle);
        const double sine = mr_sin(angle);
        roots[quarter - i] = same_in_all(sine, -cosine);
        roots[i] = same_in_all(cosine, -sine);
    }
    for (int64_t i = 1; i < quarter; i++)
        roots[quarter + i] = (phasor){roots[i].imaginary, -roots[i].real};
}

static lanes sample_at(const float *const rows[LANES], int64_t i, int64_t samples)
{
    return i < samples ? (lanes){rows[0][i], rows[1][i]} : (lanes){0};
}

/* In the order of reversed bits. */
static void load(phasor *z, int64_t count, const float *const rows[LANES], int64_t samples)
{
    for (int64_t i = 0, place = 0; i < count; i++) {
        z[place] = (phasor){sample_at(rows, 2 * i, samples), sample_at(rows, 2 * i + 1, samples)};
        place ^= count - (count >> (__builtin_ctzll((uint64_t)i + 1) + 1));
    }
}

static void transform(phasor *z, int64_t count, const phasor *roots)
{
    for (int64_t part = 1, step = count; part < count && !mr_should_stop(16 * count);
         part *= 2, step /= 2)
        for (int64_t k = 0; k < part; k++) {
            const phasor root = roots[k * step];
            for (int64_t i = k; i < count; i += 2 * part) {
                const phasor even = z[i];
                const phasor odd = product(z[i + part], root);
                z[i] = (phasor){even.real + odd.real, even.imaginary + odd.imaginary};
                z[i + part] = (phasor){even.real - odd.real, even.imaginary - odd.imaginary};
            }
        }
}

static inline void store(void *bins, bool wide, const int64_t firsts[LANES], int64_t bin, phasor x)
{
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t at = 2 * (firsts[lane] + bin);
        if (wide) {
            ((double *)bins)[at] = x.real[lane];
            ((double *)bins)[at + 1] = x.imaginary[lane];
        } else {
            ((float *)bins)[at] = (float)x.real[lane];
            ((float *)bins)[at + 1] = (float)x.imaginary[lane];
        }
    }
}

/* Bins k and count - k come from the same two numbers. The first and the last are real. */
static void separate(void *bins, bool wide, const int64_t firsts[LANES], const phasor *z,
                     int64_t count, const phasor *roots)
{
    store(bins, wide, firsts, 0, (phasor){.real = z[0].real + z[0].imaginary});
    store(bins, wide, firsts, count, (phasor){.real = z[0].real - z[0].imaginary});
    for (int64_t k = 1; 2 * k <= count; k++) {
        const phasor a = z[k];
        const phasor b = z[count - k];
        const phasor even = {0.5 * (a.real + b.real), 0.5 * (a.imaginary - b.imaginary)};
        const phasor odd =
            product((phasor){0.5 * (a.imaginary + b.imaginary), 0.5 * (b.real - a.real)}, roots[k]);
        store(bins, wide, firsts, count - k,
              (phasor){even.real - odd.real, odd.imaginary - even.imaginary});
        store(bins, wide, firsts, k,
              (phasor){even.real + odd.real, even.imaginary + odd.imaginary});
    }
}

void mr_real_fft_run(void *bins, const float *signals, const mr_real_fft *how)
{
    const int64_t count = how->length / 2;
    phasor *roots = (phasor *)how->work;
    phasor *z = roots + count;
    fill_roots(roots, count);
    for (int64_t row = 0; row < how->rows && !mr_should_stop(32 * count); row += LANES) {
        const int64_t next = mr_min(row + 1, how->rows - 1);
        const float *const rows[LANES] = {signals + row * how->samples,
                                          signals + next * how->samples};
        const int64_t firsts[LANES] = {row * (count + 1), next * (count + 1)};
        load(z, count, rows, how->samples);
        transform(z, count, roots);
        separate(bins, how->wide, firsts, z, count, roots);
    }
}
