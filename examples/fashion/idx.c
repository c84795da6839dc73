/* An IDX file is two zero bytes, a type, a rank, each extent in four big-endian bytes, and the row-major elements. */
#include "idx.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { IDX_UNSIGNED_BYTE = 0x08 };

/* The functions that give a string give what is wrong with the file, or NULL. */
static const char *stream_problem(gzFile file) {
    int code;
    gzerror(file, &code);
    switch (code) {
    case Z_OK: return NULL;
    case Z_ERRNO: return strerror(errno);
    case Z_BUF_ERROR: return "the file is cut off";
    default: return "the file's compressed data is damaged";
    }
}

/* With `slack`, it asks for one byte more, which only a file that is too long has. */
static const char *read_exactly(gzFile file, void *destination, size_t bytes, bool slack) {
    size_t count = gzfread(destination, 1, bytes + slack, file);
    const char *problem = stream_problem(file);
    if (problem || count == bytes) return problem;
    return count < bytes ? "the file is cut off" : "the file is longer than its header says";
}

static const char *read_header(gzFile file, ty_dims *shape, size_t *bytes) {
    unsigned char word[4];
    const char *problem = read_exactly(file, word, sizeof word, false);
    if (problem) return problem;
    if (word[0] != 0 || word[1] != 0 || word[2] != IDX_UNSIGNED_BYTE) return "this is not an IDX file of bytes";
    if (word[3] != shape->rank) return "the file has the wrong number of axes; are images and labels swapped?";
    *bytes = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        problem = read_exactly(file, word, sizeof word, false);
        if (problem) return problem;
        size_t extent = (size_t)word[0] << 24 | (size_t)word[1] << 16 | (size_t)word[2] << 8 | word[3];
        if (extent == 0) return "the file holds no data";
        if (extent > INT_MAX / *bytes) return "the file claims to hold more than 2 GiB";
        shape->at[axis] = (int64_t)extent;
        *bytes *= extent;
    }
    return NULL;
}

static const char *read_tensor(gzFile file, int rank, ty_tensor **tensor) {
    ty_dims shape = {.rank = rank};
    size_t bytes = 0;
    const char *problem = read_header(file, &shape, &bytes);
    if (problem) return problem;
    /* Only a read that meets the end checks gzip's trailer. */
    void *elements = malloc(bytes + 1);
    problem = elements ? read_exactly(file, elements, bytes, true) : "there is not enough memory for the file";
    if (!problem) *tensor = ty_from_data(elements, bytes, shape, TY_U8);
    free(elements);
    return problem;
}

ty_tensor *idx_read(const char *path, int rank) {
    ty_tensor *tensor = NULL;
    gzFile file = gzopen(path, "rb");
    const char *problem = file ? read_tensor(file, rank, &tensor) : strerror(errno);
    if (problem) fprintf(stderr, "cannot read %s: %s\n", path, problem);
    if (file) gzclose(file);
    return tensor;
}
