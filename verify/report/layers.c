/* Error by layer: a bar for each on a logarithmic scale, and figures from where they diverge. */
#include <math.h>

#include "base/markup.h"
#include "verify/report/caption.h"
#include "verify/report/sections.h"

enum {
    WIDTH = 1000,
    LEFT = 56,
    TOP = 28,
    PLOT_HEIGHT = 130,
    MAX_BARS = 200,
    MAX_GRID_LINES = 5,
    MAX_ROWS = 8,
    NAME_COLUMNS = 40
};

/* Powers of ten. */
typedef struct scale {
    int low;
    int high;
} scale;

static bool differs(const mr_checked_array *layer)
{
    return layer->comparison.verdict != MR_MATCHES;
}

/* Another type or shape is as wrong as can be. */
static double error_of(const mr_checked_array *layer)
{
    const mr_comparison *c = &layer->comparison;
    return c->verdict == MR_MATCHES || c->verdict == MR_OTHER_VALUES ? c->max_error : INFINITY;
}

static scale scale_of(const mr_outcome *outcome)
{
    double least = INFINITY;
    double most = 0;
    for (size_t i = 0; i < outcome->layer_count; i++) {
        const double error = error_of(&outcome->layers[i]);
        if (error > 0 && isfinite(error)) {
            least = fmin(least, error);
            most = fmax(most, error);
        }
    }
    if (most == 0)
        return (scale){-1, 0};
    return (scale){(int)floor(log10(least)) - 1, (int)ceil(log10(most))};
}

/* An error of 0 keeps a sliver, to show that the layer was compared. */
static double height_of(scale s, double power)
{
    return fmax(2, fmin(1, (power - s.low) / (s.high - s.low)) * PLOT_HEIGHT);
}

static void draw_grid(mr_text *out, scale s)
{
    const int stride = 1 + (s.high - s.low) / MAX_GRID_LINES;
    for (int power = s.high; power > s.low; power -= stride) {
        const double y = TOP + PLOT_HEIGHT - height_of(s, power);
        mr_markup_format(out,
                         "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
                         "<text class=\"faint end\" x=\"%d\" y=\"%.1f\">1e%d</text>\n",
                         LEFT, y, WIDTH, LEFT - 8, y + 4, power);
    }
}

static const mr_checked_array *worst_of(const mr_checked_array *layers, size_t count)
{
    const mr_checked_array *worst = layers;
    for (const mr_checked_array *layer = layers; layer < layers + count; layer++)
        if (differs(layer) != differs(worst) ? differs(layer) : error_of(layer) > error_of(worst))
            worst = layer;
    return worst;
}

static void mark_divergence(mr_text *out, const mr_checked_array *layer, double x)
{
    const bool on_right = x > WIDTH / 2.0;
    mr_markup_format(out,
                     "<path class=\"moment\" d=\"M%.1f 4V%d\"/><text class=\"bad %s\" x=\"%.1f\" "
                     "y=\"14\">first to diverge: %s</text>\n",
                     x, TOP + PLOT_HEIGHT, on_right ? "end" : "start", on_right ? x - 6 : x + 6,
                     mr_caption_of(layer->name, NAME_COLUMNS).text);
}

static void draw_chart(mr_text *out, const mr_outcome *outcome)
{
    const size_t count = outcome->layer_count;
    const size_t bars = count < MAX_BARS ? count : MAX_BARS;
    const double pitch = (double)(WIDTH - LEFT) / (double)bars;
    const double width = fmin(32, 0.75 * pitch);
    const scale s = scale_of(outcome);
    mr_markup_format(out,
                     "<figure><svg class=\"layers\" role=\"img\" aria-label=\"Error by layer\" "
                     "width=\"%d\" viewBox=\"0 0 %d %d\">\n",
                     WIDTH, WIDTH, TOP + PLOT_HEIGHT + 4);
    draw_grid(out, s);
    for (size_t bar = 0; bar < bars; bar++) {
        const mr_checked_array *first = outcome->layers + bar * count / bars;
        const mr_checked_array *end = outcome->layers + (bar + 1) * count / bars;
        const mr_checked_array *layer = worst_of(first, (size_t)(end - first));
        const double x = LEFT + ((double)bar + 0.5) * pitch;
        const double height = height_of(s, log10(error_of(layer)));
        if (outcome->divergence && outcome->divergence >= first && outcome->divergence < end)
            mark_divergence(out, outcome->divergence, x);
        mr_markup_format(out,
                         "<rect class=\"bar %s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" "
                         "height=\"%.1f\"><title>%s: %.3g</title></rect>\n",
                         differs(layer) ? "collision" : "other", x - width / 2,
                         TOP + PLOT_HEIGHT - height, width, height, layer->name, error_of(layer));
    }
    mr_markup_format(
        out,
        "</svg><figcaption>Largest error by layer, in execution order (%zu compared%s):"
        "<i class=\"other\"></i>within tolerance<i class=\"collision\"></i>beyond it"
        "</figcaption></figure>\n",
        count, bars < count ? "; a bar is the worst of several" : "");
}

void mr_report_layers(mr_text *out, const mr_outcome *outcome)
{
    draw_chart(out, outcome);
    size_t first = outcome->divergence ? (size_t)(outcome->divergence - outcome->layers) : 0;
    first -= first > 0;
    mr_text_add(out, "<table class=\"layers\"><tr><th>Layer</th><th class=\"number\">Largest error"
                     "</th><th class=\"number\">Elements beyond tolerance</th></tr>\n");
    for (size_t i = first; i < outcome->layer_count && i < first + MAX_ROWS; i++) {
        const mr_checked_array *layer = &outcome->layers[i];
        mr_markup_format(out,
                         "<tr><td><code class=\"%s\">%s</code></td><td class=\"number\">%.3g</td>"
                         "<td class=\"number\">%zu of %zu</td></tr>\n",
                         differs(layer) ? "bad" : "", layer->name, error_of(layer),
                         (size_t)layer->comparison.differing, (size_t)layer->comparison.compared);
    }
    mr_text_add(out, "</table>\n");
}
