/* Reads a TFLite file, infers its shapes and writes it. What we write, we must read again. */
#include <string.h>

#include "tests/fuzz/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size >= 8 && memcmp(bytes + 4, "TFL3", 4) == 0)
        fuzz_model("model.tflite", "copy.tflite", bytes, size);
    return 0;
}
