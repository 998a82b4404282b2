/* SQLite's own file system and allocator, with the calls that can fail passed through a counter. */
#include "tests/support/faults.h"

#include <signal.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stddef.h>

static fault_kind armed;
static long fail_at;
static atomic_long calls;

static sqlite3_mem_methods real_memory;
static sqlite3_vfs *real_vfs;

/* Databases and journals have methods of their own, so each file remembers its set. */
typedef struct wrapped_methods {
    sqlite3_io_methods own;
    const sqlite3_io_methods *real;
} wrapped_methods;

void fault_arm(fault_kind kind, long at)
{
    calls = 0;
    fail_at = at;
    armed = kind;
}

long fault_disarm(void)
{
    armed = FAULT_NONE;
    return calls;
}

bool fault_strikes(fault_kind kind)
{
    if (kind != armed)
        return false;
    const long call = calls++;
    const bool lasting = kind == FAULT_IO_FOR_GOOD || kind == FAULT_DISK_FULL;
    return fail_at >= 0 && (lasting ? call >= fail_at : call == fail_at);
}

static bool call_fails(void)
{
    return fault_strikes(FAULT_IO_ONCE) || fault_strikes(FAULT_IO_FOR_GOOD);
}

static bool change_fails(void)
{
    if (fault_strikes(FAULT_KILL))
        raise(SIGKILL);
    return call_fails();
}

static const sqlite3_io_methods *real(const sqlite3_file *file)
{
    return ((const wrapped_methods *)file->pMethods)->real;
}

static int read_file(sqlite3_file *file, void *out, int size, sqlite3_int64 offset)
{
    return call_fails() ? SQLITE_IOERR_READ : real(file)->xRead(file, out, size, offset);
}

static int write_file(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    if (fault_strikes(FAULT_DISK_FULL))
        return SQLITE_FULL;
    if (!change_fails())
        return real(file)->xWrite(file, bytes, size, offset);
    if (calls == fail_at + 1 && size > 1)
        real(file)->xWrite(file, bytes, size / 2, offset);
    return SQLITE_IOERR_WRITE;
}

static int truncate_file(sqlite3_file *file, sqlite3_int64 size)
{
    return change_fails() ? SQLITE_IOERR_TRUNCATE : real(file)->xTruncate(file, size);
}

static int sync_file(sqlite3_file *file, int flags)
{
    (void)file;
    (void)flags;
    return change_fails() ? SQLITE_IOERR_FSYNC : SQLITE_OK;
}

static int measure_file(sqlite3_file *file, sqlite3_int64 *size)
{
    return call_fails() ? SQLITE_IOERR_FSTAT : real(file)->xFileSize(file, size);
}

static int lock_file(sqlite3_file *file, int level)
{
    return call_fails() ? SQLITE_IOERR_LOCK : real(file)->xLock(file, level);
}

static int open_file(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags,
                     int *granted)
{
    static wrapped_methods sets[4];
    (void)vfs;
    file->pMethods = NULL;
    const int rc =
        call_fails() ? SQLITE_CANTOPEN : real_vfs->xOpen(real_vfs, path, file, flags, granted);
    if (rc != SQLITE_OK)
        return rc;
    wrapped_methods *set = sets;
    while (set->real && set->real != file->pMethods)
        set++;
    *set = (wrapped_methods){*file->pMethods, file->pMethods};
    set->own.xRead = read_file;
    set->own.xWrite = write_file;
    set->own.xTruncate = truncate_file;
    set->own.xSync = sync_file;
    set->own.xFileSize = measure_file;
    set->own.xLock = lock_file;
    file->pMethods = &set->own;
    return SQLITE_OK;
}

static int delete_file(sqlite3_vfs *vfs, const char *path, int sync_folder)
{
    (void)vfs;
    (void)sync_folder;
    return change_fails() ? SQLITE_IOERR_DELETE : real_vfs->xDelete(real_vfs, path, 0);
}

static int access_file(sqlite3_vfs *vfs, const char *path, int flags, int *out)
{
    (void)vfs;
    return call_fails() ? SQLITE_IOERR_ACCESS : real_vfs->xAccess(real_vfs, path, flags, out);
}

static void *allocate(int size)
{
    return fault_strikes(FAULT_SQLITE_MEMORY) ? NULL : real_memory.xMalloc(size);
}

static void *reallocate(void *memory, int size)
{
    return fault_strikes(FAULT_SQLITE_MEMORY) ? NULL : real_memory.xRealloc(memory, size);
}

void fault_install(void)
{
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory);
    sqlite3_mem_methods memory = real_memory;
    memory.xMalloc = allocate;
    memory.xRealloc = reallocate;
    sqlite3_config(SQLITE_CONFIG_MALLOC, &memory);

    static sqlite3_vfs vfs;
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.zName = "faults";
    vfs.xOpen = open_file;
    vfs.xDelete = delete_file;
    vfs.xAccess = access_file;
    sqlite3_vfs_register(&vfs, 1);
}
