/* A runner for a runtime written in C, with the simplest files: little-endian elements.
 *
 *     cc -o raw_runner raw_runner.c
 *     modelrepo verify --io raw --runner './raw_runner {model} {inputs} {outputs}'
 *
 * Put your runtime into run_model. As it stands, it computes the model y = Relu(x) in float32. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_TENSORS = 64
};

typedef struct tensor {
    void *data;
    size_t size_bytes;
} tensor;

/* Inputs and outputs are in the model's order. Returns the number of outputs, or -1. */
static int run_model(tensor *outputs, const char *model_path, const tensor *inputs, int input_count)
{
    (void)model_path;
    if (input_count != 1)
        return -1;
    const float *x = inputs[0].data;
    float *y = malloc(inputs[0].size_bytes + 1);
    if (!y)
        return -1;
    for (size_t i = 0; i < inputs[0].size_bytes / sizeof *x; i++)
        y[i] = x[i] < 0 ? 0 : x[i];
    outputs[0] = (tensor){y, inputs[0].size_bytes};
    return 1;
}

static FILE *open_tensor(const char *folder, const char *side, int k, const char *mode)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s_%d.bin", folder, side, k);
    return fopen(path, mode);
}

static bool read_tensor(tensor *out, const char *folder, int k)
{
    FILE *file = open_tensor(folder, "input", k, "rb");
    if (!file)
        return false;
    const long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    rewind(file);
    *out = (tensor){size < 0 ? NULL : malloc((size_t)size + 1), (size_t)size};
    const bool whole = out->data && fread(out->data, 1, out->size_bytes, file) == out->size_bytes;
    fclose(file);
    return whole;
}

static bool write_tensor(const tensor *output, const char *folder, int k)
{
    FILE *file = open_tensor(folder, "output", k, "wb");
    if (!file)
        return false;
    const bool whole = fwrite(output->data, 1, output->size_bytes, file) == output->size_bytes;
    return fclose(file) == 0 && whole;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: raw_runner MODEL INPUT-FOLDER OUTPUT-FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    static tensor inputs[MAX_TENSORS];
    static tensor outputs[MAX_TENSORS];
    int input_count = 0;
    while (input_count < MAX_TENSORS && read_tensor(&inputs[input_count], argv[2], input_count))
        input_count++;

    const int output_count = run_model(outputs, argv[1], inputs, input_count);
    bool done = output_count >= 0;
    for (int k = 0; k < output_count; k++)
        done = done && write_tensor(&outputs[k], argv[3], k);
    if (!done)
        fprintf(stderr, "raw_runner: cannot run %s\n", argv[1]);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
