/* Compiles a recipe, infers its shapes and writes it as TFLite, which we must read again. */
#include "tests/fuzz/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_model("test.recipe", "copy.tflite", bytes, size);
    return 0;
}
