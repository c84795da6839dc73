/* Every block that is handed out stays on one list until the program ends. */
#include "scratch.h"

#include "runner.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct block {
    struct block *next;
    char bytes[];
} block;

static block *blocks;
static char *folder;
static pid_t maker; /* of the folder, which the child of a fork leaves alone */

static char *lasting(size_t bytes) {
    block *b = calloc(1, sizeof *b + bytes + 1);
    assert_non_null(b);
    b->next = blocks;
    blocks = b;
    return b->bytes;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

__attribute__((destructor)) static void clean_up(void) {
    if (folder && getpid() == maker) nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    for (block *next; blocks; blocks = next) {
        next = blocks->next;
        free(blocks);
    }
}

char *formatted(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = lasting(length);
    va_start(arguments, format);
    vsnprintf(text, length + 1, format, arguments);
    va_end(arguments);
    return text;
}

const char *scratch(const char *name) {
    if (!folder) maker = getpid();
    if (!folder) folder = mkdtemp(formatted("%s/tarry-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"));
    assert_non_null(folder);
    return formatted("%s/%s", folder, name);
}

const char *scratch_folder(const char *name) {
    const char *path = scratch(name);
    assert_int_equal(mkdir(path, 0777), 0);
    return path;
}

const char *scratch_file(const char *name, const void *bytes, size_t count) {
    const char *path = scratch(name);
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(bytes, 1, count, stream), count);
    assert_int_equal(fclose(stream), 0);
    return path;
}

const char *scratch_text(const char *name, const char *text) { return scratch_file(name, text, strlen(text)); }

char *contents_of(const char *path, size_t *count) {
    struct stat about;
    if (stat(path, &about) != 0) fail_msg("there is no %s", path);
    char *bytes = lasting((size_t)about.st_size);
    FILE *stream = fopen(path, "rb");
    assert_non_null(stream);
    size_t size = fread(bytes, 1, (size_t)about.st_size, stream);
    fclose(stream);
    if (count) *count = size;
    return bytes;
}

const char *source_path(const char *name) {
    return formatted("%s/%s", getenv("TEST_SOURCE_DIR") ? getenv("TEST_SOURCE_DIR") : "tests", name);
}
