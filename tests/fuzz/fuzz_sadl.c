/* Reads a SADL file, infers its shapes and writes it. What we write, we must read again. */
#include <string.h>

#include "tests/fuzz/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size >= 5 && memcmp(bytes, "SADL0", 5) == 0)
        fuzz_model("model.sadl", "copy.sadl", bytes, size);
    return 0;
}
