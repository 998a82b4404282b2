#include "verify/emulate/emulate.h"

#include "verify/emulate/emulator.h"

static void notify(const mr_observer *observer, mr_faults faults)
{
    if (faults & mr_fault_bit(MR_KIND_CONSTANT_OVERWRITTEN))
        mr_notice(observer,
                  "the first run overwrote a constant; these are the outputs of the second");
    if (faults & mr_fault_bit(MR_KIND_INPUT_OVERWRITTEN))
        mr_notice(observer, "the target overwrote its copy of the caller's input");
    if (faults & mr_fault_bit(MR_KIND_OUTPUT_ALIASED))
        mr_notice(observer,
                  "an output shared its memory, and is poisoned as if that had been reused");
}

mr_status mr_emulate(mr_tensor_map *outputs, const mr_emulation *emulation,
                     const mr_tensor_map *inputs, mr_error *err)
{
    mr_emulator emulator;
    mr_tensor_map made = {0};
    mr_status status = mr_emulator_open(&emulator, emulation, inputs, err);
    if (status == MR_OK) {
        status = mr_emulator_run(&made, &emulator, &(mr_scenario){0}, err);
        if (status == MR_INVALID && mr_emulator_faults(&emulator))
            mr_error_prefix(err, "after a hazard had done its damage");
    }
    if (status == MR_OK)
        notify(emulation->observer, mr_emulator_faults(&emulator));
    for (size_t i = 0; status == MR_OK && i < made.count; i++)
        status = mr_tensor_map_add(outputs, made.items[i].name, &made.items[i].array, err);
    mr_tensor_map_free(&made);
    mr_emulator_close(&emulator);
    return status;
}
