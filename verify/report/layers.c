/* Error and noise by layer: a bar and a line for each on a logarithmic scale, and figures from
 * where the fault is. */
#include <math.h>
#include <string.h>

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

static scale scale_of(const mr_layer_errors *layers)
{
    double least = INFINITY;
    double most = 0;
    for (size_t i = 0; i < 2 * layers->count; i++) {
        const double size = i % 2 ? layers->items[i / 2].noise : layers->items[i / 2].error;
        if (size > 0 && isfinite(size)) {
            least = fmin(least, size);
            most = fmax(most, size);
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

static const mr_layer_error *worst_of(const mr_layer_error *layers, size_t count)
{
    const mr_layer_error *worst = layers;
    for (const mr_layer_error *layer = layers; layer < layers + count; layer++)
        if (layer->fails != worst->fails ? layer->fails : layer->error > worst->error)
            worst = layer;
    return worst;
}

/* The culprit among layers that ran apart, else the first that diverges; or NULL. */
static const mr_layer_error *marked_of(const mr_layer_errors *layers, const char *culprit)
{
    for (const mr_layer_error *layer = layers->items; layer < layers->items + layers->count;
         layer++)
        if (layers->own ? strcmp(layer->name, culprit) == 0 : layer->fails)
            return layer;
    return NULL;
}

static void mark(mr_text *out, const char *what, const mr_layer_error *layer, double x)
{
    const bool on_right = x > WIDTH / 2.0;
    mr_markup_format(out,
                     "<path class=\"moment\" d=\"M%.1f 4V%d\"/><text class=\"bad %s\" x=\"%.1f\" "
                     "y=\"14\">%s: %s</text>\n",
                     x, TOP + PLOT_HEIGHT, on_right ? "end" : "start", on_right ? x - 6 : x + 6,
                     what, mr_caption_of(layer->name, NAME_COLUMNS).text);
}

static void draw_layer(mr_text *out, const mr_layer_error *layer, scale s, double x, double pitch)
{
    const double width = fmin(32, 0.75 * pitch);
    const double reach = fmin(40, pitch);
    const double height = height_of(s, layer->error > 0 ? log10(layer->error) : s.low);
    mr_markup_format(out,
                     "<rect class=\"bar %s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" "
                     "height=\"%.1f\"><title>%s: %.3g</title></rect>\n",
                     layer->fails ? "collision" : "other", x - width / 2,
                     TOP + PLOT_HEIGHT - height, width, height, layer->name, layer->error);
    if (layer->noise > 0)
        mr_markup_format(
            out, "<path class=\"noise\" d=\"M%.1f %.1fh%.1f\"><title>noise: %.3g</title></path>\n",
            x - reach / 2, TOP + PLOT_HEIGHT - height_of(s, log10(layer->noise)), reach,
            layer->noise);
}

static void draw_chart(mr_text *out, const mr_layer_errors *layers, const mr_layer_error *marked)
{
    const size_t count = layers->count;
    const size_t bars = count < MAX_BARS ? count : MAX_BARS;
    const double pitch = (double)(WIDTH - LEFT) / (double)bars;
    const scale s = scale_of(layers);
    mr_markup_format(out,
                     "<figure><svg class=\"layers\" role=\"img\" aria-label=\"Error by layer\" "
                     "width=\"%d\" viewBox=\"0 0 %d %d\">\n",
                     WIDTH, WIDTH, TOP + PLOT_HEIGHT + 4);
    draw_grid(out, s);
    for (size_t bar = 0; bar < bars; bar++) {
        const mr_layer_error *first = layers->items + bar * count / bars;
        const mr_layer_error *end = layers->items + (bar + 1) * count / bars;
        const double x = LEFT + ((double)bar + 0.5) * pitch;
        if (marked && marked >= first && marked < end)
            mark(out, layers->own ? "culprit" : "first to diverge", marked, x);
        draw_layer(out, worst_of(first, (size_t)(end - first)), s, x, pitch);
    }
    mr_markup_format(out,
                     "</svg><figcaption>Largest error %s, in execution order (%zu compared%s):"
                     "<i class=\"other\"></i>within tolerance<i class=\"collision\"></i>beyond it"
                     "<i class=\"noise\"></i>noise</figcaption></figure>\n",
                     layers->own ? "of each layer on the engine's operands" : "by layer", count,
                     bars < count ? "; a bar is the worst of several" : "");
}

void mr_report_layers(mr_text *out, const mr_layer_errors *layers, const char *culprit)
{
    const mr_layer_error *marked = marked_of(layers, culprit);
    draw_chart(out, layers, marked);
    size_t first = marked ? (size_t)(marked - layers->items) : 0;
    first -= first > 0;
    mr_text_add(out, "<table class=\"layers\"><tr><th>Layer</th><th class=\"number\">Largest error"
                     "</th><th class=\"number\">Noise</th></tr>\n");
    for (size_t i = first; i < layers->count && i < first + MAX_ROWS; i++) {
        const mr_layer_error *layer = &layers->items[i];
        mr_markup_format(out,
                         "<tr><td><code class=\"%s\">%s</code></td><td class=\"number\">%.3g</td>"
                         "<td class=\"number\">",
                         layer->fails ? "bad" : "", layer->name, layer->error);
        if (!isnan(layer->noise))
            mr_markup_format(out, "%.3g", layer->noise);
        mr_text_add(out, "</td></tr>\n");
    }
    mr_text_add(out, "</table>\n");
}
