/* Pages double in size up to a cap; a request too large for the next page gets one of its own. */
#include "base/arena.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/budget.h"

/* AddressSanitizer sees an overrun within a page only if it is told where allocations end. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define ARENA_POISONS
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(ARENA_POISONS)
#include <sanitizer/asan_interface.h>
#define GAP_BYTES 16
#define POISON(at, size) __asan_poison_memory_region((at), (size))
#define UNPOISON(at, size) __asan_unpoison_memory_region((at), (size))
#else
#define GAP_BYTES 0
#define POISON(at, size) ((void)0)
#define UNPOISON(at, size) ((void)0)
#endif

enum {
    FIRST_PAGE_BYTES = 4096,
    MAX_PAGE_BYTES = 16 << 20,
    HUGE_PAGE_BYTES = 2 << 20,
    VECTOR_ALIGNMENT = 64
};

typedef struct mr_arena_page {
    struct mr_arena_page *next;
    size_t capacity;
    size_t used;
    char bytes[];
} page;

void *mr_allocate_bulk(size_t size_bytes)
{
    const bool huge = size_bytes >= HUGE_PAGE_BYTES;
    if (size_bytes > INT64_MAX || !mr_budget_take((int64_t)size_bytes))
        return NULL;
    void *memory;
    if (posix_memalign(&memory, huge ? HUGE_PAGE_BYTES : VECTOR_ALIGNMENT, size_bytes) != 0)
        memory = NULL;
    mr_budget_add((int64_t)malloc_usable_size(memory) - (int64_t)size_bytes);
    if (memory && huge)
        (void)madvise(memory, size_bytes - size_bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return memory;
}

void mr_free_bulk(void *memory)
{
    mr_budget_add(-(int64_t)malloc_usable_size(memory));
    free(memory);
}

static void *take(page *from, size_t size, size_t alignment)
{
    if (!from)
        return NULL;
    const size_t padding = -(uintptr_t)(from->bytes + from->used) & (alignment - 1);
    if (padding + size + GAP_BYTES > from->capacity - from->used)
        return NULL;
    char *start = from->bytes + from->used + padding;
    from->used += padding + size + GAP_BYTES;
    UNPOISON(start, size);
    return start;
}

static page *add_page(mr_arena *arena, size_t needed)
{
    size_t usual = arena->held_bytes < FIRST_PAGE_BYTES ? FIRST_PAGE_BYTES : arena->held_bytes;
    if (usual > MAX_PAGE_BYTES)
        usual = MAX_PAGE_BYTES;
    /* Near the memory limit, room that may never be used must not crowd out what is needed. */
    if ((int64_t)usual > mr_budget_left_bytes() / 8)
        usual = FIRST_PAGE_BYTES;
    const bool alone = needed > usual / 2;
    const size_t capacity = alone ? needed : usual;
    if (arena->limit_bytes && arena->held_bytes + capacity > arena->limit_bytes)
        return NULL;
    page *added = mr_allocate_bulk(sizeof *added + capacity);
    if (!added)
        return NULL;
    added->capacity = capacity;
    added->used = 0;
    POISON(added->bytes, capacity);
    arena->held_bytes += capacity;

    /* A page that one request fills goes second, so that the first keeps serving small ones. */
    page **link = alone && arena->page ? &arena->page->next : &arena->page;
    added->next = *link;
    *link = added;
    return added;
}

static void *allocate(mr_arena *arena, size_t count, size_t item_bytes, size_t alignment)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_bytes, &size) || size > SIZE_MAX / 4)
        return NULL;
    void *memory = take(arena->page, size, alignment);
    return memory ? memory : take(add_page(arena, size + alignment + GAP_BYTES), size, alignment);
}

void *mr_arena_alloc(mr_arena *arena, size_t count, size_t item_bytes)
{
    void *memory = allocate(arena, count, item_bytes, alignof(max_align_t));
    return memory ? memset(memory, 0, count * item_bytes) : NULL;
}

void *mr_arena_buffer(mr_arena *arena, size_t count, size_t item_bytes)
{
    return allocate(arena, count, item_bytes, VECTOR_ALIGNMENT);
}

void *mr_arena_copy(mr_arena *arena, const void *bytes, size_t size_bytes)
{
    char *copy =
        size_bytes < SIZE_MAX ? allocate(arena, size_bytes + 1, 1, alignof(max_align_t)) : NULL;
    if (!copy)
        return NULL;
    if (size_bytes > 0)
        memcpy(copy, bytes, size_bytes);
    copy[size_bytes] = '\0';
    return copy;
}

char *mr_arena_string(mr_arena *arena, const char *text)
{
    return mr_arena_copy(arena, text, strlen(text));
}

char *mr_arena_format(mr_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : allocate(arena, (size_t)length + 1, 1, 1);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

/* The capacity is not stored: it is the count rounded up to a power of two. */
bool mr_arena_grow(mr_arena *arena, void *items, size_t count, size_t item_bytes)
{
    char *array;
    memcpy(&array, items, sizeof array);
    if ((count & (count - 1)) == 0) {
        char *larger = allocate(arena, count ? 2 * count : 1, item_bytes, alignof(max_align_t));
        if (!larger)
            return false;
        if (count > 0)
            memcpy(larger, array, count * item_bytes);
        array = larger;
        memcpy(items, &array, sizeof array);
    }
    memset(array + count * item_bytes, 0, item_bytes);
    return true;
}

/* Frees every page but `kept`, which may be NULL. */
static void release(mr_arena *arena, page *kept)
{
    for (page *p = arena->page, *next; p; p = next) {
        next = p->next;
        if (p != kept)
            mr_free_bulk(p);
    }
    arena->page = kept;
    arena->held_bytes = kept ? kept->capacity : 0;
}

void mr_arena_reset(mr_arena *arena)
{
    page *largest = arena->page;
    if (!largest)
        return;
    for (page *p = largest->next; p; p = p->next)
        if (p->capacity > largest->capacity)
            largest = p;
    release(arena, largest);
    largest->next = NULL;
    largest->used = 0;
    POISON(largest->bytes, largest->capacity);
}

void mr_arena_free(mr_arena *arena)
{
    release(arena, NULL);
}
