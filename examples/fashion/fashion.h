/* Fashion-MNIST, and two networks that classify it. */
#ifndef EXAMPLES_FASHION_FASHION_H
#define EXAMPLES_FASHION_FASHION_H

#include <tarry/tarry.h>

/* Where Debian's dataset-fashion-mnist puts it. */
#define FASHION_FOLDER "/usr/share/datasets/fashion-mnist"

enum { FASHION_SIDE = 28, FASHION_CLASSES = 10 };

typedef struct fashion_set {
    ty_tensor *images; /* u8 (count, 28, 28) */
    ty_tensor *labels; /* u8 (count) */
    int64_t count;
} fashion_set;

/* Reads the part "train" or "t10k" into the current scope. On failure it says why on stderr. */
bool fashion_load(const char *folder, const char *part, fashion_set *set);
/* Images as the networks take them: f32 (count, 1, 28, 28), from 0 to 1. */
ty_tensor *fashion_pixels(ty_tensor *images);

/* A 784-256-10 perceptron, or two convolutions with pooling and a linear layer. Either gives logits. */
ty_module *fashion_network(bool convolutional);
/* The share of the set that the network gets right. */
ty_status fashion_accuracy(ty_module *network, const fashion_set *set, double *accuracy);
/* Saves the network as a function from up to 1,024 images to the chance of each class, and the likeliest. */
ty_status fashion_save(ty_module *network, const char *path);

#endif
