#include "api/backend.h"

mr_status mr_backend_open(mr_producer **out, const mr_backend *backend, mr_loaded_model *loaded,
                          const mr_observer *observer, mr_error *err)
{
    if (backend->outputs_path)
        return mr_producer_open_file(out, backend->outputs_path, loaded->graph, observer, err);
    if (backend->runner.command)
        return mr_producer_open_runner(out, loaded, &backend->runner, err);
    const mr_status status =
        mr_producer_open_engine(out, loaded, backend->mode, &backend->session, observer, err);
    if (status != MR_UNVERIFIED)
        return status;
    return mr_fail(err, status,
                   "%s\nRepair it with 'modelrepo %s %s%s', choose another --target, or pass "
                   "--unverified to give every result its own buffer.",
                   err->message, loaded->store ? "fix" : "import", loaded->label,
                   loaded->store ? "" : " --fix");
}
