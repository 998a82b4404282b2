/* A table of the files that people mistake for models, so that each is called what it is. */
#include "import/common/sniff.h"

#include <ctype.h>
#include <string.h>

#include "base/checked.h"

#define EXPORT_IT "; export the model to ONNX"
#define UNPACK_IT "; unpack it first"

static const struct {
    size_t offset;
    const char *magic;
    const char *what;
} kinds[] = {
    {0, "GGUF", "a GGUF file, which holds weights but no graph" EXPORT_IT},
    {0, "\x89HDF\r\n", "an HDF5 file, such as Keras saves" EXPORT_IT},
    {0, "\x93NUMPY", "a NumPy array (.npy)"},
    {0, "\x80\x02", "a Python pickle, such as an old PyTorch checkpoint" EXPORT_IT},
    {0, "\x80\x03", "a Python pickle" EXPORT_IT},
    {0, "\x80\x04", "a Python pickle" EXPORT_IT},
    {0, "\x80\x05", "a Python pickle" EXPORT_IT},
    {0, "\x1f\x8b", "compressed with gzip" UNPACK_IT},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd" UNPACK_IT},
    {0, "\3757zXZ", "compressed with xz" UNPACK_IT},
    {4, "1AY&SY", "compressed with bzip2" UNPACK_IT},
    {0, "7z\xbc\xaf", "a 7-Zip archive" UNPACK_IT},
    {4, "ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {4, "ET12", "an ExecuTorch program" EXPORT_IT},
    {0, "SQLite format 3", "a SQLite database; name a store with --db"},
    {0, "\177ELF", "a program or a shared library"},
    {0, "\x89PNG", "a PNG image"},
    {0, "\xff\xd8\xff", "a JPEG image"},
    {0, "%PDF-", "a PDF document"},
};

mr_status mr_sniff_stream(mr_sniff *out, mr_stream *stream, mr_error *err)
{
    *out = (mr_sniff){.path = stream->name, .stream = stream};
    out->size = (size_t)mr_min(stream->size_bytes, sizeof out->head - 1);
    return mr_stream_read(out->head, stream, 0, out->size, err);
}

bool mr_sniff_has(const mr_sniff *sniff, size_t offset, const char *magic)
{
    const size_t size = strlen(magic);
    return offset + size <= sniff->size && memcmp(sniff->head + offset, magic, size) == 0;
}

static bool mentions(const mr_sniff *sniff, const char *words)
{
    return memmem(sniff->head, sniff->size, words, strlen(words)) != NULL;
}

/* The file's text from its first visible character, or NULL if it is not text. */
static const char *text_of(const mr_sniff *sniff)
{
    for (size_t i = 0; i < sniff->size; i++)
        if (sniff->head[i] < ' ' && !isspace(sniff->head[i]))
            return NULL;
    const char *text = (const char *)sniff->head + (mr_sniff_has(sniff, 0, "\xef\xbb\xbf") ? 3 : 0);
    return text + strspn(text, " \t\r\n");
}

const char *mr_sniff_bad_download(const mr_sniff *sniff)
{
    const char *text = text_of(sniff);
    if (!text)
        return NULL;
    if (mr_sniff_has(sniff, 0, "version https://git-lfs"))
        return "a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'";
    if (*text == '<' && (strcasestr(text, "<!doctype html") || strcasestr(text, "<html") ||
                         strcasestr(text, "<head") || strcasestr(text, "<body")))
        return "an HTML page, perhaps an error page; download the raw file instead";
    return NULL;
}

static const char *describe_zip(const mr_sniff *sniff)
{
    if (mentions(sniff, ".pkl"))
        return "a PyTorch checkpoint (a zip archive of pickles)" EXPORT_IT;
    if (mentions(sniff, ".npy"))
        return "a zip archive of NumPy arrays (.npz)";
    return "a zip archive, such as a PyTorch or Keras checkpoint; unpack it, or export the model "
           "to ONNX";
}

static const char *describe_text(const char *text)
{
    if (*text == '{' || *text == '[')
        return "JSON text";
    return *text == '<' ? "XML or HTML text" : "plain text";
}

const char *mr_sniff_describe(const mr_sniff *sniff)
{
    if (sniff->size == 0)
        return "empty";
    const char *what = mr_sniff_bad_download(sniff);
    if (what)
        return what;
    for (size_t i = 0; i < MR_COUNT(kinds); i++)
        if (mr_sniff_has(sniff, kinds[i].offset, kinds[i].magic))
            return kinds[i].what;
    if (mr_sniff_has(sniff, 0, "PK\3\4") || mr_sniff_has(sniff, 0, "PK\5\6"))
        return describe_zip(sniff);
    if (mr_sniff_has(sniff, 257, "ustar") && sniff->head[99] == 0)
        return "a tar archive" UNPACK_IT;
    /* A 64-bit length, then JSON. */
    if (mr_sniff_has(sniff, 8, "{") && memcmp(sniff->head + 4, "\0\0\0", 4) == 0)
        return "a safetensors file, which holds weights but no graph" EXPORT_IT;
    const char *text = text_of(sniff);
    return text ? describe_text(text) : NULL;
}
