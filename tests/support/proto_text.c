#include "tests/support/proto_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

mr_graph *read_graph;
mr_source read_source;
mr_text read_notices;

static void put_varint(mr_text *out, uint64_t value)
{
    do {
        const uint8_t byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        mr_text_append(out, &byte, 1);
        value >>= 7;
    } while (value);
}

static void put_bytes(mr_text *out, uint64_t number, const char *bytes, size_t size)
{
    put_varint(out, number << 3 | 2);
    put_varint(out, size);
    mr_text_append(out, bytes, size);
}

static const char *put_hex(mr_text *out, const char *text)
{
    for (; *text != '>'; text += 2 + strspn(text + 2, " ")) {
        const uint8_t byte = strtol((char[]){text[0], text[1], '\0'}, NULL, 16);
        mr_text_append(out, &byte, 1);
    }
    return text + 1;
}

static const char *put_fields(mr_text *out, const char *text);

static const char *put_field(mr_text *out, const char *text)
{
    char *at = NULL;
    const uint64_t number = strtoull(text, &at, 10);
    assert_true(at != text && (*at == '{' || *at == ':'));
    if (*at == '{') {
        mr_text inner = {0};
        const char *end = put_fields(&inner, at + 1);
        assert_int_equal(*end, '}');
        put_bytes(out, number, mr_text_string(&inner), inner.size);
        mr_text_free(&inner);
        return end + 1;
    }
    if (at[1] == '\'') {
        const size_t size = strcspn(at + 2, "'");
        put_bytes(out, number, at + 2, size);
        return at + 2 + size + 1;
    }
    if (at[1] == 'f') {
        const float value = strtof(at + 2, &at);
        put_varint(out, number << 3 | 5);
        mr_text_append(out, &value, sizeof value);
        return at;
    }
    put_varint(out, number << 3);
    put_varint(out, (uint64_t)strtoll(at + 1, &at, 10));
    return at;
}

static const char *put_fields(mr_text *out, const char *text)
{
    for (text += strspn(text, " "); *text && *text != '}'; text += strspn(text, " "))
        text = *text == '<' ? put_hex(out, text + 1) : put_field(out, text);
    return text;
}

void proto_from_text(mr_text *out, const char *text)
{
    assert_string_equal(put_fields(out, text), "");
}

const char *proto_file(const char *name, const char *text)
{
    mr_text bytes = {0};
    const char *path = test_path("%s", name);
    proto_from_text(&bytes, text);
    assert_ok(mr_file_write(path, bytes.bytes, bytes.size, &test_error));
    mr_text_free(&bytes);
    return path;
}

static void keep_notice(void *context, const char *message)
{
    mr_text_format(context, "%s\n", message);
}

const mr_observer read_observer = {.notice = keep_notice, .context = &read_notices};

mr_status read_model_file(const char *path)
{
    mr_graph_free(read_graph);
    mr_source_close(&read_source);
    mr_text_clear(&read_notices);
    return mr_model_read(&read_graph, &read_source, path, &read_observer, &test_error);
}

mr_status read_model_text(const char *text)
{
    return read_model_file(proto_file("model.onnx", text));
}

const mr_tensor *read_tensor(const char *name)
{
    const mr_tensor *tensor = mr_graph_find_tensor(read_graph, name);
    if (!tensor) {
        fail_msg("there is no tensor '%s'", name);
        abort();
    }
    return tensor;
}

void assert_weight(const char *name, const void *bytes, size_t size)
{
    const mr_tensor *tensor = read_tensor(name);
    assert_int_equal(tensor->role, MR_ROLE_CONSTANT);
    assert_int_equal(tensor->weight.size_bytes, size);
    void *found = mr_arena_alloc(&read_graph->arena, size, 1);
    assert_ok(mr_weight_read(found, &tensor->weight, 0, size, &test_error));
    assert_memory_equal(found, bytes, size);
}

const char *read_ops(void)
{
    static mr_text ops;
    mr_text_clear(&ops);
    for (int i = 0; i < read_graph->node_count; i++)
        mr_text_format(&ops, "%s%s", i ? " " : "", read_graph->nodes[i]->op);
    return mr_text_string(&ops);
}

const mr_text *file_bytes(const char *path)
{
    static mr_text bytes;
    mr_stream *stream = NULL;
    mr_text_clear(&bytes);
    assert_ok(mr_stream_open_file(&stream, path, &test_error));
    mr_text_format(&bytes, "%*s", (int)stream->size_bytes, "");
    assert_ok(mr_stream_read(bytes.bytes, stream, 0, bytes.size, &test_error));
    mr_stream_close(stream);
    return &bytes;
}
