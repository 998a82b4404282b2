/* From operands and options to models. */
#include "cli/cli.h"

mr_status cli_load_model(mr_loaded_model **out, cli *c, const char *ref, mr_accepts accepts,
                         mr_error *err)
{
    mr_load_options options;
    MR_TRY(mr_options_load(&options, &c->options, err));
    return mr_workspace_load(out, &c->workspace, ref, accepts, &options, err);
}

mr_status cli_refs(mr_strings *out, cli *c, mr_error *err)
{
    const mr_strings operands = {c->operands, (size_t)c->operand_count};
    return mr_workspace_refs(out, &c->arena, &c->workspace, operands, err);
}
