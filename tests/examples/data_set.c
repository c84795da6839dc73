#include "data_set.h"

#include "scratch.h"
#include "support.h"

#include <zlib.h>

enum { SIDE = 28, CLASSES = 10 };

void write_idx(const char *path, int rank, const unsigned char *elements, size_t count) {
    const unsigned char header[] = {0, 0, 8, (unsigned char)rank, 0, 0, 0, IMAGES, 0, 0, 0, SIDE, 0, 0, 0, SIDE};
    gzFile file = gzopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(gzfwrite(header, 4, 1 + (size_t)rank, file), 1 + rank);
    assert_int_equal(gzfwrite(elements, 1, count, file), count);
    assert_int_equal(gzclose(file), Z_OK);
}

const char *data_set(const char *name) {
    static unsigned char images[IMAGES][SIDE * SIDE], labels[IMAGES];
    uint64_t state = 1;
    for (int i = 0; i < IMAGES; i++) {
        labels[i] = (unsigned char)(i % CLASSES);
        for (int pixel = 0; pixel < SIDE * SIDE; pixel++)
            images[i][pixel] = pixel / SIDE / 2 == labels[i] + 2 ? 255 : next_random(&state) % 32;
    }
    const char *folder = scratch_folder(name), *parts[] = {"train", "t10k"};
    for (size_t i = 0; i < LENGTH_OF(parts); i++) {
        write_idx(formatted("%s/%s-images-idx3-ubyte.gz", folder, parts[i]), 3, images[0], sizeof images);
        write_idx(formatted("%s/%s-labels-idx1-ubyte.gz", folder, parts[i]), 1, labels, sizeof labels);
    }
    return folder;
}
