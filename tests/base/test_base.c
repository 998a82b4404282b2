#include "tests/support/support.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/name.h"

static void test_any_bytes_make_a_name_and_come_back(void **state)
{
    (void)state;
    static const struct {
        const char *bytes;
        size_t size;
        const char *name;
    } rows[] = {
        {"a\\b/重み", 10, "a\\b/重み"},         {"a\0b", 3, "a\\x00b"},
        {"\xff\xc0\x80", 3, "\\xff\\xc0\\x80"}, {"\\x41", 4, "\\x5cx41"},
        {"\xed\xa0\x80", 3, "\\xed\\xa0\\x80"},
    };
    for (size_t i = 0; i < MR_COUNT(rows); i++) {
        mr_arena arena = {0};
        mr_text back = {0};
        const char *name = mr_name_from_bytes(&arena, rows[i].bytes, rows[i].size);
        assert_string_equal(name, rows[i].name);
        mr_name_to_bytes(&back, name);
        assert_int_equal(back.size, rows[i].size);
        assert_memory_equal(back.bytes, rows[i].bytes, back.size);
        mr_text_free(&back);
        mr_arena_free(&arena);
    }
}

static void test_printed_names_cannot_steer_a_terminal(void **state)
{
    (void)state;
    const char name[] = {'\x1b', '[', '\n', '\xc2', '\x9b', '\xe2', '\x80', '\xae', '\xc3', '\xa9'};
    mr_text text = {0};
    mr_name_add_printable(&text, name, sizeof name);
    assert_string_equal(text.bytes, "\\x1b[\\x0a\\xc2\\x9b\\xe2\\x80\\xaeé");
    mr_text_free(&text);
}

static void test_sizes_are_rounded_for_people(void **state)
{
    (void)state;
    const int64_t sizes[] = {0, 999, 2008, 16384, 999999, 347000000};
    mr_text text = {0};
    for (size_t i = 0; i < MR_COUNT(sizes); i++) {
        mr_text_add_size(&text, sizes[i]);
        mr_text_add(&text, ";");
    }
    assert_string_equal(text.bytes, "0 B;999 B;2.0 kB;16 kB;1.0 MB;347 MB;");
    mr_text_free(&text);
}

static void test_an_arena_keeps_to_its_limit(void **state)
{
    (void)state;
    mr_arena arena = {.limit_bytes = 100000};
    assert_null(mr_arena_alloc(&arena, SIZE_MAX / 2, 4));
    assert_null(mr_arena_alloc(&arena, 100001, 1));
    assert_non_null(mr_arena_alloc(&arena, 0, 1));
    assert_int_equal((uintptr_t)mr_arena_buffer(&arena, 50000, 1) % 64, 0);
    assert_null(mr_arena_buffer(&arena, 50000, 1));
    mr_arena_reset(&arena);
    assert_non_null(mr_arena_buffer(&arena, 50000, 1));
    mr_arena_free(&arena);
}

static void test_a_map_finds_every_key_as_it_grows(void **state)
{
    (void)state;
    mr_arena arena = {0};
    mr_map map = {0};
    char *keys[1000];
    for (int i = 0; i < 1000; i++) {
        keys[i] = mr_arena_format(&arena, "k%d", i);
        assert_true(mr_map_put(&map, &arena, keys[i], keys[i]));
    }
    for (int i = 0; i < 1000; i++)
        assert_ptr_equal(mr_map_get(&map, mr_arena_format(&arena, "k%d", i)), keys[i]);
    assert_null(mr_map_get(&map, "k1000"));
    mr_arena_free(&arena);
}

static void test_context_survives_a_message_that_is_too_long(void **state)
{
    (void)state;
    mr_error_set(&test_error, "%5000s", "cause");
    mr_error_prefix(&test_error, "file %d", 1);
    assert_memory_equal(test_error.message, "file 1: ", 8);
    assert_string_equal(test_error.message + sizeof test_error.message - 4, "...");
}

static void assert_file_reads(const char *path, const char *want)
{
    mr_text text = {0};
    assert_ok(mr_file_read_text(&text, path, 100, &test_error));
    assert_string_equal(mr_text_string(&text), want);
    mr_text_free(&text);
}

static void test_text_files_lose_their_byte_order_mark(void **state)
{
    (void)state;
    const char *path = test_path("text");
    assert_ok(mr_file_write(path, "\xef\xbb\xbf{}", 5, &test_error));
    assert_file_reads(path, "{}");
    assert_ok(mr_file_write(path, "\xff\xfe\xe9\0x\0", 6, &test_error));
    assert_file_reads(path, "éx");
    mr_text text = {0};
    assert_fails(mr_file_read_text(&text, path, 5, &test_error), MR_LIMIT, "limit of 5 bytes");
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count - 2;
}

static void test_a_failed_output_leaves_the_old_file_and_nothing_else(void **state)
{
    (void)state;
    assert_ok(mr_folder_make(test_path("a/b"), &test_error));
    const char *path = test_path("a/b/out");
    assert_ok(mr_file_write(path, "old", 3, &test_error));
    mr_output *output = NULL;
    assert_ok(mr_output_open(&output, path, &test_error));
    assert_ok(mr_output_write(output, "new", 3, &test_error));
    assert_int_equal(mr_output_close(output, MR_IO, &test_error), MR_IO);
    assert_file_reads(path, "old");
    assert_int_equal(count_entries(test_path("a/b")), 1);
    assert_fails(mr_file_write("/dev/full", "x", 1, &test_error), MR_IO, "No space left");
}

static void test_an_output_is_written_through_a_link(void **state)
{
    (void)state;
    assert_ok(mr_file_write(test_path("real"), "old", 3, &test_error));
    assert_int_equal(symlink("real", test_path("link")), 0);
    assert_ok(mr_file_write(test_path("link"), "new", 3, &test_error));
    assert_file_reads(test_path("real"), "new");
}

static void test_a_stream_gives_the_files_bytes_in_any_order(void **state)
{
    (void)state;
    static unsigned char file[300001];
    static unsigned char bytes[20000];
    for (size_t i = 0; i < sizeof file; i++)
        file[i] = (unsigned char)(i % 251 + i / 4096);
    assert_ok(mr_file_write(test_path("long"), file, sizeof file, &test_error));
    mr_stream *stream = NULL;
    assert_ok(mr_stream_open_file(&stream, test_path("long"), &test_error));
    for (size_t i = 0; i < 5000; i++) {
        const size_t size = 1 + i * 7919 % (i % 8 ? 600 : sizeof bytes);
        const size_t offset = i % 50 ? i * i * 104729 % (sizeof file - size) : sizeof file - size;
        assert_ok(mr_stream_read(bytes, stream, (int64_t)offset, size, &test_error));
        assert_int_equal(memcmp(bytes, file + offset, size), 0);
    }
    mr_stream_close(stream);
}

static void test_a_stream_refuses_to_read_past_its_end(void **state)
{
    (void)state;
    assert_ok(mr_file_write(test_path("five"), "12345", 5, &test_error));
    mr_stream *stream = NULL;
    char bytes[3];
    assert_ok(mr_stream_open_file(&stream, test_path("five"), &test_error));
    assert_ok(mr_stream_read(bytes, stream, 2, 3, &test_error));
    assert_memory_equal(bytes, "345", 3);
    assert_ok(mr_stream_read(bytes, stream, 0, 3, &test_error));
    assert_memory_equal(bytes, "123", 3);
    assert_fails(mr_stream_read(bytes, stream, 3, 3, &test_error), MR_INVALID, "is truncated");
    mr_stream_close(stream);
    assert_fails(mr_stream_open_file(&stream, test_path("."), &test_error), MR_INVALID, "a folder");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_bytes_make_a_name_and_come_back),
        cmocka_unit_test(test_printed_names_cannot_steer_a_terminal),
        cmocka_unit_test(test_sizes_are_rounded_for_people),
        cmocka_unit_test(test_an_arena_keeps_to_its_limit),
        cmocka_unit_test(test_a_map_finds_every_key_as_it_grows),
        cmocka_unit_test(test_context_survives_a_message_that_is_too_long),
        cmocka_unit_test(test_text_files_lose_their_byte_order_mark),
        cmocka_unit_test(test_a_failed_output_leaves_the_old_file_and_nothing_else),
        cmocka_unit_test(test_an_output_is_written_through_a_link),
        cmocka_unit_test(test_a_stream_gives_the_files_bytes_in_any_order),
        cmocka_unit_test(test_a_stream_refuses_to_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
