/* Stands in for libFuzzer: passes a target each file under the folders that are named. */
#include "fuzz.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static int replayed;

static int replay(const char *path, const struct stat *facts, int kind) {
    if (kind != FTW_F) return 0;
    printf("%s\n", path);
    fflush(stdout);
    size_t size = (size_t)facts->st_size;
    uint8_t *data = malloc(size + 1);
    FILE *file = fopen(path, "rb");
    bool read = data && file && fread(data, 1, size, file) == size;
    if (read) LLVMFuzzerTestOneInput(data, size);
    if (file) fclose(file);
    free(data);
    replayed++;
    return !read;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (ftw(argv[i], replay, 4) != 0) return EXIT_FAILURE;
    return replayed > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
