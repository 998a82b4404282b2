#include "api/executor.h"

mr_status mr_executor_open(mr_producer **out, const mr_executor *executor, mr_loaded_model *loaded,
                           const mr_observer *observer, mr_error *err)
{
    if (executor->outputs_path)
        return mr_producer_open_file(out, executor->outputs_path, executor->outputs, loaded->graph,
                                     observer, err);
    if (executor->runner.command)
        return mr_producer_open_runner(out, loaded, &executor->runner, err);
    const mr_status status =
        mr_producer_open_engine(out, loaded, executor->mode, &executor->session, observer, err);
    if (status != MR_UNVERIFIED)
        return status;
    if (loaded->plan_fault_count > 0)
        return mr_fail(err, status,
                       "%s\nRepair its plan %s with: %s\nOr pass --unverified to give every "
                       "result its own buffer.",
                       err->message, loaded->plan_name, mr_loaded_repair_hint(loaded).text);
    return mr_fail(
        err, status,
        "%s\nRepair it with: %s\nOr choose another --target, or pass --unverified to give "
        "every result its own buffer.\n" MR_WAYS_WITHOUT_TARGET,
        err->message, mr_loaded_repair_hint(loaded).text);
}
