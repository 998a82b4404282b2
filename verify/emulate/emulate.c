#include "verify/emulate/emulate.h"

#include "verify/emulate/emulator.h"

static void tell(const mr_observer *observer, mr_faults faults)
{
    if (faults & mr_fault_bit(MR_FAULT_CONSTANT_OVERWRITTEN))
        mr_notice(observer,
                  "the first run overwrote a constant; these are the outputs of the second");
    if (faults & mr_fault_bit(MR_FAULT_INPUT_OVERWRITTEN))
        mr_notice(observer, "the target overwrote its copy of the caller's input");
}

mr_status mr_emulate(mr_tensor_map *outputs, const mr_emulation *emulation,
                     const mr_tensor_map *inputs, mr_error *err)
{
    mr_machine machine;
    mr_tensor_map made = {0};
    mr_status status = mr_machine_open(&machine, emulation, inputs, err);
    if (status == MR_OK) {
        status = mr_machine_run(&made, &machine, &(mr_scenario){0}, err);
        if (status == MR_INVALID && mr_machine_faults(&machine))
            mr_error_prefix(err, "after a hazard had done its damage");
    }
    if (status == MR_OK)
        tell(emulation->observer, mr_machine_faults(&machine));
    for (size_t i = 0; status == MR_OK && i < made.count; i++)
        status = mr_tensor_map_add(outputs, made.items[i].name, &made.items[i].array, err);
    mr_tensor_map_free(&made);
    mr_machine_close(&machine);
    return status;
}
