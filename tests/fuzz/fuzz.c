#include "tests/fuzz/fuzz.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "common/text.h"

#define PIECE_MAX 24

static char folder[] = "/dev/shm/weir-fuzz-XXXXXX";

void fuzz_fail(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, what);
    abort();
}

size_t fuzz_piece(const uint8_t *data, size_t size, size_t at)
{
    return MIN(1 + (data[at] + at + size) % PIECE_MAX, size - at);
}

char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);

    REQUIRE(text);
    return text;
}

static void remove_folder(void)
{
    AUTO(closedir) DIR *files = opendir(folder);
    int at = files ? dirfd(files) : -1;

    for (const struct dirent *file; at >= 0 && (file = readdir(files));)
        unlinkat(at, file->d_name, 0);
    rmdir(folder);
}

const char *fuzz_folder(void)
{
    if (text_ends_with(folder, "XXXXXX"))
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    return folder;
}

const char *fuzz_file(const uint8_t *data, size_t size)
{
    static char path[32];
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    text_format(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

void fuzz_require_printable(const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        bool is_c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

        REQUIRE((*at >= ' ' || *at == '\n') && *at != 0x7f && !is_c1_control);
    }
}
