// Preloaded, this makes the folder $SMALL_DISK a disk of $SMALL_DISK_BYTES: past that, its files cannot grow.
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

static thread_local long long used;

static int count(const char*, const struct stat* file, int kind) {
    used += kind == FTW_F ? file->st_size : 0;
    return 0;
}

// A negative offset is the file's own position.
static bool fits(int descriptor, off64_t offset, size_t size) {
    struct stat file;
    if (fstat(descriptor, &file) || !S_ISREG(file.st_mode)) return true;
    long long growth = (offset < 0 ? lseek(descriptor, 0, SEEK_CUR) : offset) + size - file.st_size;
    char link[64], path[4096] = {};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const char* folder = getenv("SMALL_DISK");
    if (growth <= 0 || readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder))) return true;
    do used = 0;
    while (ftw(folder, count, 16));  // It fails if a file goes meanwhile.
    errno = ENOSPC;
    return used + growth <= atoll(getenv("SMALL_DISK_BYTES"));
}

extern "C" {

ssize_t write(int descriptor, const void* data, size_t size) {
    return fits(descriptor, -1, size) ? REAL(write)(descriptor, data, size) : -1;
}

ssize_t pwrite(int descriptor, const void* data, size_t size, off_t offset) {
    return pwrite64(descriptor, data, size, offset);
}

ssize_t pwrite64(int descriptor, const void* data, size_t size, off64_t offset) {
    return fits(descriptor, offset, size) ? REAL(pwrite64)(descriptor, data, size, offset) : -1;
}

int posix_fallocate64(int descriptor, off64_t offset, off64_t size) {
    return fits(descriptor, offset, size) ? REAL(posix_fallocate64)(descriptor, offset, size) : ENOSPC;
}
}
