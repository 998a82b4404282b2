#include "verify/runner/adapter.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/hint.h"
#include "gen/sql.h"

#define SOURCE(stem) mr_verify_runner_adapters_##stem

const mr_adapter mr_adapters[] = {
    {"onnxruntime",
     "onnxruntime",
     {"onnx"},
     SOURCE(for_onnxruntime),
     "session.x64quantprecision=1"},
    {"litert", "ai-edge-litert", {"tflite"}, SOURCE(for_litert), NULL},
    {"litert-reference", "ai-edge-litert", {"tflite"}, SOURCE(for_litert), NULL},
    /* Its dependencies include a package that sends telemetry. */
    {"openvino", "--no-deps openvino numpy", {"onnx", "tflite"}, SOURCE(for_openvino), NULL},
    {"opencv", "opencv-python-headless", {"onnx"}, SOURCE(for_opencv), NULL},
    {"mnn", "mnn", {"onnx"}, SOURCE(for_mnn), NULL},
    {"tract", "tract", {"onnx"}, SOURCE(for_tract), NULL},
    /* Only the converter's program is used, which needs no PyTorch. */
    {"ncnn", "--no-deps ncnn pnnx numpy", {"onnx"}, SOURCE(for_ncnn), NULL},
    {"executorch", "executorch", {"pte"}, SOURCE(for_executorch), NULL},
    {0},
};

mr_status mr_adapter_find(const mr_adapter **out, const char *name, mr_error *err)
{
    mr_text names = {0};
    for (*out = mr_adapters; (*out)->name && strcmp((*out)->name, name) != 0; ++*out)
        mr_text_format(&names, "%s%s", names.size ? ", " : "", (*out)->name);
    const mr_status status = (*out)->name ? MR_OK
                                          : mr_fail(err, MR_NOT_FOUND,
                                                    "there is no runtime '%s'; choose among %s, or "
                                                    "give your own with --runner",
                                                    name, mr_text_string(&names));
    mr_text_free(&names);
    return status;
}

mr_status mr_adapter_check_format(const mr_adapter *adapter, const char *format, mr_error *err)
{
    if (!adapter)
        return MR_OK;
    for (const char *const *known = adapter->formats; *known; known++)
        if (strcmp(*known, format) == 0)
            return MR_OK;
    return mr_fail(err, MR_UNSUPPORTED,
                   "the runtime %s does not read %s models; see 'modelrepo runtimes'",
                   adapter->name, format);
}

const char *mr_adapter_python(void)
{
    const char *python = getenv("MODELREPO_PYTHON");
    return python && *python ? python : "python3";
}

void mr_adapter_add_install(mr_text *out, const mr_adapter *adapter)
{
    mr_text_format(out, "%s -m pip install %s", mr_shell_quote(mr_adapter_python()).text,
                   adapter->packages);
}

static mr_status write_file(const char *folder, const char *name, const char *text, mr_error *err)
{
    mr_text path = {0};
    mr_text_format(&path, "%s/%s", folder, name);
    mr_status status = mr_text_status(&path, err);
    if (status == MR_OK)
        status = mr_file_write(path.bytes, text, strlen(text), err);
    mr_text_free(&path);
    return status;
}

mr_status mr_adapter_write(const char *folder, const mr_adapter *adapter, mr_error *err)
{
    MR_TRY(write_file(folder, "resident.py", SOURCE(resident), err));
    return write_file(folder, "adapter.py", adapter->source, err);
}
