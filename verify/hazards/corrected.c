#include "verify/hazards/corrected.h"

#include <jansson.h>
#include <string.h>

#include "base/sha256.h"

/* The SHA-256 of each built-in definition that has been released, as the table `target` has it.
 * Each release adds its own. Correcting one also needs a higher MR_ANALYSIS_VERSION. */
static const char *const released[] = {
    "90ae75b5444e7608d0958cc9597b4ff93c528c93711fc196381f78e3270a85e6", /* 0.1.0 acl */
    "3edc7766dc3353c69d6a45ed322abecfdc741e08fbeb0f2b5d124135bb79b7d5", /* 0.1.0 inplace */
    "e6f0c7cb426bf5a915184472a77a97c3c4ab95de27e4170c87f8c28a96b2860b", /* 0.1.0 none */
    "19e2a59621450144f7cad4880ae84177f580f220ea4acafede3f93c694815b62", /* 0.1.0 pt2 */
    "7e9c1053b164b471cb35892d316b4c1896416c3997f597c5b32dd72331c820c0", /* 0.1.0 sadl-v9 */
    "3ebd9ca3854b5d20c144436b9f5b6fff8b90e014b33bf09cf060d3f3c1e4f7f8", /* 0.1.0 sadl */
    "4b80e1863016930a40b4d9f47d18c1ef0f1b55e9e12279790ee9520e3697048a", /* 0.1.0 tflite */
    "23808bf9c910c21c4b0f12d809da4048c4a8fe95c3c0d214ac063e04f685462f", /* 0.1.0 torch */
    "9d7d0c6ab54aec037a62cb8b12623f40c05dc86b41f47a4cd7535e203c8c9e09", /* 0.2.0 acl-nhwc */
    "ef6434617c4936b39adb3ef030c7b185e5c20b1808c17b7e21df5631f9dc8503", /* 0.2.0 acl */
    "ad1709be9d453fe589bcd4368a5555f74cafd16f6cc65e8d12c7425d8f3e34e9", /* 0.2.0 executorch */
    "70e41a8dd201934e3bb52f425a4978d672cb05ab1979481d097be5d4501bcd18", /* 0.2.0 mnn */
    "e6a2e1aa48d11a1ba20063ab23fc947adf5a9cb8040b4be782541434c2fba2cf", /* 0.2.0 onnxruntime */
    "3d5dd938abc8d5123515a247193271611504f9986819198e35e57de602f292e6", /* 0.2.0 opencv */
    "0edf9e4ac1ee1261e08bbe31bb4423e54011afe632bbc580204c936d4e2dbbd3", /* 0.2.0 openvino */
    "f39e6082c350f4f44aa075f75b4d5d62727ddd1f692d74bd45b8f24ca2f9ed75", /* 0.2.0 pt2 */
    "2f3e392d0fce129325b78f223e759b5040763f5860e37364b6f142a376d560a2", /* 0.2.0 tflite */
};

static bool was_released(const mr_target *target)
{
    mr_hex digest;
    mr_hex_of(digest, target->definition, strlen(target->definition));
    for (size_t i = 0; i < MR_COUNT(released); i++)
        if (strcmp(digest, released[i]) == 0)
            return true;
    return false;
}

/* The definition without what is only for people. NULL when out of memory. */
static json_t *meaning_of(const mr_target *target)
{
    static const char *const prose[] = {"description", "runtime", "evidence", "note"};
    static const char *const lists[] = {"terms", "rules"};
    json_t *object = json_loads(target->definition, 0, NULL);
    for (size_t i = 0; i < MR_COUNT(prose); i++)
        json_object_del(object, prose[i]);
    for (size_t i = 0; i < MR_COUNT(lists); i++) {
        const json_t *list = json_object_get(object, lists[i]);
        for (size_t k = 0; k < json_array_size(list); k++)
            json_object_del(json_array_get(list, k), "note");
    }
    return object;
}

mr_status mr_target_correction(mr_target **out, const mr_target *target, mr_error *err)
{
    *out = NULL;
    if (!was_released(target))
        return MR_OK;
    mr_target *today = NULL;
    MR_TRY(mr_target_open(&today, NULL, target->name, err));
    json_t *before = meaning_of(target);
    json_t *now = meaning_of(today);
    const mr_status status = before && now ? MR_OK : mr_no_memory(err);
    if (status == MR_OK && !json_equal(before, now))
        *out = today;
    else
        mr_target_free(today);
    json_decref(before);
    json_decref(now);
    return status;
}
