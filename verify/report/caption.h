/* A name cut to fit a picture. Exporters' names differ at both ends, so the middle goes. */
#ifndef MR_VERIFY_REPORT_CAPTION_H
#define MR_VERIFY_REPORT_CAPTION_H

enum {
    MR_CAPTION_MAX_COLUMNS = 100
};

typedef struct mr_caption {
    char text[4 * MR_CAPTION_MAX_COLUMNS + 4];
    int columns; /* that it takes at most, in a font of fixed width */
} mr_caption;

mr_caption mr_caption_of(const char *name, int most_columns);

#endif
