/* Downloads, against two loopback servers that misbehave. Nothing here leaves this machine. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/deadline.h"
#include "base/file.h"
#include "import/fetch/download.h"
#include "import/model.h"
#include "tests/support/file_server.h"
#include "tests/support/proto_text.h"

#define TOKEN "hf_made_up"
#define ABC_SHA256 "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static file_server server;
static file_server other;
static mr_download download;
static char content[10000];
static int64_t last_done;
static int64_t last_total;

static void publish(const char *path, const void *bytes, size_t size)
{
    const int folder_length = (int)(mr_path_base(path) - path);
    assert_ok(mr_folder_make(test_path("www/%.*s", folder_length, path), &test_error));
    assert_ok(mr_file_write(test_path("www/%s", path), bytes, size, &test_error));
}

static void publish_model(const char *path, const char *text)
{
    mr_text bytes = {0};
    proto_from_text(&bytes, text);
    publish(path, bytes.bytes, bytes.size);
    mr_text_free(&bytes);
}

static int start(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof content; i++)
        content[i] = (char)(i * i / 7);
    publish("net.onnx", content, sizeof content);
    publish("o/r/resolve/main/net.onnx", content, sizeof content);
    server = other = (file_server){.folder = test_path("www")};
    file_server_start(&server);
    file_server_start(&other);
    assert_ok(mr_folder_make(test_path("tmp"), &test_error));
    setenv("TMPDIR", test_path("tmp"), 1);
    setenv("no_proxy", "*", 1);
    setenv("HF_ENDPOINT", server.url, 1);
    setenv("HF_TOKEN", " " TOKEN "\n", 1);
    setenv("HOME", test_path("home"), 1);
    unsetenv("HF_HOME");
    unsetenv("HF_TOKEN_PATH");
    unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("MODELREPO_STALL_SECONDS");
    return 0;
}

/* Every test, passing or failing its download, must leave no temporary files. */
static int stop(void **state)
{
    (void)state;
    mr_download_free(&download);
    file_server_stop(&server);
    file_server_stop(&other);
    return rmdir(test_path("tmp"));
}

static void keep_progress(void *context, const char *task, int64_t done, int64_t total)
{
    (void)context, (void)task;
    last_done = done;
    last_total = total;
}

/* An address that starts with a slash is on the first server. */
static mr_status fetch_checked(const char *address, const char *sha256)
{
    char url[256];
    snprintf(url, sizeof url, "%s%s", *address == '/' ? server.url : "", address);
    mr_download_free(&download);
    const mr_observer observer = {.progress = keep_progress};
    return mr_download_model(&download, url, sha256, mr_model_list_data, &observer, &test_error);
}

static mr_status fetch(const char *address)
{
    return fetch_checked(address, NULL);
}

static void assert_fetched(const char *address)
{
    assert_ok(fetch(address));
    const mr_text *bytes = file_bytes(download.path);
    assert_int_equal(bytes->size, sizeof content);
    assert_memory_equal(bytes->bytes, content, sizeof content);
}

static int count_in_log(file_server *of, const char *words)
{
    int count = 0;
    for (const char *at = file_server_log(of); (at = strstr(at, words)); at++)
        count++;
    return count;
}

static void test_a_file_is_fetched_with_progress_and_without_the_hubs_token(void **state)
{
    (void)state;
    assert_fetched("/net.onnx");
    assert_int_equal(last_done, sizeof content);
    assert_int_equal(last_total, sizeof content);
    assert_int_equal(count_in_log(&server, TOKEN), 0);
}

static void test_a_model_is_named_for_its_file_or_else_its_place(void **state)
{
    (void)state;
    const char *cases[][3] = {
        {"a b/é.v2.ONNX", "/a b/é.v2.ONNX?download=a/b.c#top", "é.v2"},
        {"res net/model.onnx", "/res%20net/model.onnx", "res net"},
        {"model.onnx", "/model.onnx", "127.0.0.1"},
        {"o/r/resolve/main/onnx/model.onnx", "hf://o/r/onnx/model.onnx", "r"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        publish(cases[i][0], content, sizeof content);
        assert_fetched(cases[i][1]);
        assert_string_equal(download.name, cases[i][2]);
    }
}

static void test_broken_transfers_resume_for_as_long_as_they_advance(void **state)
{
    (void)state;
    file_server_script(&server, "drop cut=1000 code=503 cut=1000 cut=1000 cut=1000 cut=1000");
    assert_fetched("/net.onnx");
    assert_int_equal(count_in_log(&server, "Range: bytes=1000-"), 2);
    assert_int_equal(count_in_log(&server, "Range: bytes=5000-"), 1);
}

static void test_a_stall_times_out_and_resumes(void **state)
{
    (void)state;
    setenv("MODELREPO_STALL_SECONDS", "0.5", 1);
    file_server_script(&server, "hang stall=3000");
    assert_fetched("/net.onnx");
    assert_contains(file_server_log(&server), "Range: bytes=3000-");
}

static void test_parts_that_do_not_belong_together_are_not_joined(void **state)
{
    (void)state;
    const char *scripts[] = {"cut=1000 whole", "other=1000", "cut=1000 code=416"};
    for (size_t i = 0; i < MR_COUNT(scripts); i++) {
        file_server_script(&server, "%s", scripts[i]);
        assert_fetched("/net.onnx");
    }
}

static void test_a_server_that_keeps_truncating_is_given_up_on(void **state)
{
    (void)state;
    file_server_script(&server, "cut=10 cut=0 cut=0 cut=0 cut=0");
    assert_fails(fetch("/net.onnx"), MR_IO, "the download is truncated");
}

static void test_refusals_are_not_retried_and_show_no_secrets(void **state)
{
    (void)state;
    char url[96];
    snprintf(url, sizeof url, "http://me:secret@127.0.0.1:%d/absent?key=secret", server.port);
    assert_fails(fetch(url), MR_NOT_FOUND, "/absent: the server answered HTTP 404");
    assert_null(strstr(test_error.message, "secret"));
    assert_int_equal(count_in_log(&server, "GET "), 1);

    file_server_script(&server, "code=401");
    assert_fails(fetch("hf://o/r/net.onnx"), MR_IO, "HF_TOKEN");
    assert_null(strstr(test_error.message, TOKEN));
}

static void test_a_token_follows_redirects_only_within_its_host(void **state)
{
    (void)state;
    file_server_script(&server, "to=/net.onnx");
    assert_fetched("hf://o/r/net.onnx");
    assert_int_equal(count_in_log(&server, "Authorization: Bearer " TOKEN "\r\n"), 2);

    file_server_script(&server, "to=http://localhost:%d/net.onnx", server.port);
    assert_fetched("hf://o/r/net.onnx");
    assert_int_equal(count_in_log(&server, TOKEN), 1);

    file_server_script(&server, "to=%s/net.onnx to=%s/net.onnx", other.url, other.url);
    file_server_script(&other, "cut=1000");
    assert_fetched("hf://o/r/net.onnx");
    assert_contains(file_server_log(&other), "Range: bytes=1000-");
    assert_int_equal(count_in_log(&other, TOKEN), 0);
}

static void store_token(const char *folder, const char *token)
{
    assert_ok(mr_folder_make(test_path("%s", folder), &test_error));
    assert_ok(mr_file_write(test_path("%s/token", folder), token, strlen(token), &test_error));
}

/* NULL for none. */
static void assert_token_sent(const char *address, const char *token)
{
    file_server_script(&server, "ok");
    assert_fetched(address);
    assert_int_equal(count_in_log(&server, "Authorization"), token != NULL);
    if (token)
        assert_contains(file_server_log(&server), token);
}

/* The order is that of huggingface_hub's constants.py. */
static void test_the_stored_token_is_found_where_the_hubs_client_keeps_it(void **state)
{
    (void)state;
    const char *const address = "hf://o/r/net.onnx";
    unsetenv("HF_TOKEN");
    assert_token_sent(address, NULL);
    store_token("home/.cache/huggingface", "hf_home\n");
    assert_token_sent(address, "Bearer hf_home\r");
    store_token("xdg/huggingface", "hf_xdg");
    setenv("XDG_CACHE_HOME", test_path("xdg"), 1);
    assert_token_sent(address, "hf_xdg");
    store_token("home/hf", "hf_tilde");
    setenv("HF_HOME", "~/hf", 1);
    assert_token_sent(address, "hf_tilde");
    store_token("own", "hf_own");
    setenv("HF_TOKEN_PATH", test_path("own/token"), 1);
    assert_token_sent(address, "hf_own");

    file_server_script(&server, "to=%s/net.onnx code=401", other.url);
    assert_fetched(address);
    assert_int_equal(count_in_log(&other, "hf_own"), 0);
    assert_fails(fetch(address), MR_IO, "own/token is valid");

    store_token("own", "hf_own\r\nX-More: 1");
    assert_token_sent(address, NULL);
    store_token("own", "hf_own");
    setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True", 1);
    assert_token_sent(address, NULL);
    setenv("HF_TOKEN", TOKEN, 1);
    assert_token_sent(address, TOKEN);
    mr_folder_remove(test_path("home"));
}

static void test_every_form_of_a_hub_address_is_taken(void **state)
{
    (void)state;
    publish("datasets/o/d/resolve/v1/net.onnx", content, sizeof content);
    publish("spaces/o/s/resolve/main/model.onnx", content, sizeof content);
    assert_token_sent("hf://models/o/r/net.onnx", TOKEN);
    assert_token_sent("hf://datasets/o/d@v1/net.onnx", TOKEN);
    assert_token_sent("hf://spaces/o/s/model.onnx", TOKEN);
    assert_string_equal(download.name, "s");
    assert_token_sent("/o/r/resolve/main/net.onnx?download=true", TOKEN);
    assert_token_sent("/datasets/o/d/blob/v1/net.onnx", TOKEN);
    assert_token_sent("/net.onnx", NULL);

    char elsewhere[96];
    snprintf(elsewhere, sizeof elsewhere, "%s/o/r/resolve/main/net.onnx", other.url);
    assert_fetched(elsewhere);
    assert_int_equal(count_in_log(&other, TOKEN), 0);
}

static void test_a_refusal_without_a_token_says_how_to_get_one(void **state)
{
    (void)state;
    unsetenv("HF_TOKEN");
    file_server_script(&server, "code=401");
    assert_fails(fetch("/o/r/resolve/main/net.onnx"), MR_IO, "hf auth login");
    mr_text script = {0};
    for (int i = 0; i < 20; i++)
        mr_text_add(&script, "code=429 ");
    file_server_script(&server, "%s", script.bytes);
    mr_text_free(&script);
    assert_fails(fetch("hf://o/r/net.onnx"), MR_IO, "higher rate limit, set HF_TOKEN");
}

static void test_only_http_is_followed_and_not_for_ever(void **state)
{
    (void)state;
    file_server_script(&server, "to=file://%s to=ftp://127.0.0.1:%d/net.onnx",
                       test_path("www/net.onnx"), other.port);
    assert_fails(fetch("/net.onnx"), MR_UNSUPPORTED, "only http and https are followed, not file");
    assert_fails(fetch("/net.onnx"), MR_UNSUPPORTED, "not ftp");

    mr_text loop = {0};
    for (int i = 0; i < 30; i++)
        mr_text_add(&loop, "to=/net.onnx ");
    file_server_script(&server, "%s", loop.bytes);
    mr_text_free(&loop);
    assert_fails(fetch("/net.onnx"), MR_IO, "more than 20 redirects");
}

static void test_a_proxy_is_used(void **state)
{
    (void)state;
    setenv("no_proxy", "", 1);
    unsetenv("NO_PROXY");
    setenv("http_proxy", other.url, 1);
    assert_fetched("/net.onnx");
    assert_contains(file_server_log(&other), server.url);
    assert_string_equal(file_server_log(&server), "");
}

static void test_hub_addresses_name_revisions(void **state)
{
    (void)state;
    const char *cases[][2] = {
        {"hf://o/r@v1.0/a b#.onnx", "GET /o/r/resolve/v1.0/a%20b%23.onnx "},
        {"hf://o/r@refs/pr/7/m.onnx", "GET /o/r/resolve/refs%2Fpr%2F7/m.onnx "},
        {"hf://o/r@dev%2Fx/onnx/m.onnx", "GET /o/r/resolve/dev%2Fx/onnx/m.onnx "},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        assert_fails(fetch(cases[i][0]), MR_NOT_FOUND, "HTTP 404");
        assert_contains(file_server_log(&server), cases[i][1]);
    }
    const char *malformed[] = {"hf://",     "hf://o",      "hf://o/r",
                               "hf://o/r/", "hf://o/r@/m", "hf://o/r@v"};
    for (size_t i = 0; i < MR_COUNT(malformed); i++)
        assert_fails(fetch(malformed[i]), MR_INVALID, "expected hf://OWNER/REPO[@REVISION]/PATH");
}

#define WITH_DATA(location)                     \
    MODEL(WEIGHT("w", "2:1" EXTERNAL(location)) \
              WEIGHT("v", "2:1" EXTERNAL(location) ENTRY("offset", "4")) OUTPUT("w"))

static void test_external_data_is_fetched_once_from_beside_the_model(void **state)
{
    (void)state;
    publish_model("o/r/resolve/main/onnx/big.onnx", WITH_DATA("data/w?.bin"));
    publish("o/r/resolve/main/onnx/data/w?.bin", "12345678", 8);
    assert_ok(fetch("hf://o/r/onnx/big.onnx"));
    assert_int_equal(count_in_log(&server, TOKEN), 2);
    assert_ok(read_model_file(download.path));
    assert_weight("v", "5678", 4);

    file_server_script(&server, "to=%s/o/r/resolve/main/onnx/big.onnx", other.url);
    assert_ok(fetch("/latest"));
    assert_ok(read_model_file(download.path));
}

static void test_external_data_must_exist_and_stay_in_the_folder(void **state)
{
    (void)state;
    publish_model("m/lost.onnx", WITH_DATA("lost.bin"));
    publish_model("m/up.onnx", WITH_DATA("../net.onnx"));
    assert_fails(fetch("/m/up.onnx"), MR_INVALID, "outside the model's folder");
    assert_int_equal(count_in_log(&server, "GET "), 1);
    assert_fails(fetch("/m/lost.onnx"), MR_NOT_FOUND, "external data 'lost.bin'");
}

static void test_a_page_in_place_of_the_model_is_called_so(void **state)
{
    (void)state;
    file_server_script(&server, "code=200");
    assert_fails(fetch("/net.onnx"), MR_INVALID, "/net.onnx: it is an HTML page");
}

/* The digest of "abc" is the example in the SHA-2 standard. */
static void test_digests_are_checked_for_downloads_and_local_files(void **state)
{
    (void)state;
    publish("abc", "abc", 3);
    assert_ok(fetch_checked("/abc", ABC_SHA256));
    assert_fails(fetch_checked("/net.onnx", ABC_SHA256), MR_INVALID, "not " ABC_SHA256);
    assert_fails(fetch_checked("/abc", "ba78"), MR_INVALID, "64 hex digits");
    assert_ok(mr_check_sha256(test_path("www/abc"), ABC_SHA256, &test_error));
    assert_fails(mr_check_sha256(test_path("www/net.onnx"), ABC_SHA256, &test_error), MR_INVALID,
                 "SHA-256");
}

static void test_an_interrupt_ends_a_download(void **state)
{
    (void)state;
    file_server_script(&server, "hang");
    mr_interrupt_set(true);
    const mr_status status = fetch("/net.onnx");
    mr_interrupt_set(false);
    assert_int_equal(status, MR_INTERRUPTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            test_a_file_is_fetched_with_progress_and_without_the_hubs_token, start, stop),
        cmocka_unit_test_setup_teardown(test_a_model_is_named_for_its_file_or_else_its_place, start,
                                        stop),
        cmocka_unit_test_setup_teardown(test_broken_transfers_resume_for_as_long_as_they_advance,
                                        start, stop),
        cmocka_unit_test_setup_teardown(test_a_stall_times_out_and_resumes, start, stop),
        cmocka_unit_test_setup_teardown(test_parts_that_do_not_belong_together_are_not_joined,
                                        start, stop),
        cmocka_unit_test_setup_teardown(test_a_server_that_keeps_truncating_is_given_up_on, start,
                                        stop),
        cmocka_unit_test_setup_teardown(test_refusals_are_not_retried_and_show_no_secrets, start,
                                        stop),
        cmocka_unit_test_setup_teardown(test_a_token_follows_redirects_only_within_its_host, start,
                                        stop),
        cmocka_unit_test_setup_teardown(
            test_the_stored_token_is_found_where_the_hubs_client_keeps_it, start, stop),
        cmocka_unit_test_setup_teardown(test_every_form_of_a_hub_address_is_taken, start, stop),
        cmocka_unit_test_setup_teardown(test_a_refusal_without_a_token_says_how_to_get_one, start,
                                        stop),
        cmocka_unit_test_setup_teardown(test_only_http_is_followed_and_not_for_ever, start, stop),
        cmocka_unit_test_setup_teardown(test_a_proxy_is_used, start, stop),
        cmocka_unit_test_setup_teardown(test_hub_addresses_name_revisions, start, stop),
        cmocka_unit_test_setup_teardown(test_external_data_is_fetched_once_from_beside_the_model,
                                        start, stop),
        cmocka_unit_test_setup_teardown(test_external_data_must_exist_and_stay_in_the_folder, start,
                                        stop),
        cmocka_unit_test_setup_teardown(test_a_page_in_place_of_the_model_is_called_so, start,
                                        stop),
        cmocka_unit_test_setup_teardown(test_digests_are_checked_for_downloads_and_local_files,
                                        start, stop),
        cmocka_unit_test_setup_teardown(test_an_interrupt_ends_a_download, start, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
