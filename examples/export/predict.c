/* Names the clothes in the images on stdin, 28 x 28 bytes each. It needs neither Tarry nor LLVM: ./run exports
 * classifier.h and classifier.o, and builds this with `cc predict.c classifier.o -lm`. */
#include "classifier.h"

#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 64, CLASSES = 10 };

static const char *const names[CLASSES] = {"T-shirt", "trousers", "pullover", "dress", "coat",
                                           "sandal",  "shirt",    "sneaker",  "bag",   "ankle boot"};

int main(void) {
    static uint8_t images[BATCH][28 * 28];
    float chances[BATCH][CLASSES];
    int64_t labels[BATCH];
    size_t bytes = classifier_workspace_bytes(BATCH, 1);
    void *workspace = malloc(bytes);

    int status = CLASSIFIER_SUCCESS;
    for (size_t count; status == CLASSIFIER_SUCCESS && (count = fread(images, sizeof *images, BATCH, stdin)) > 0;) {
        status = classifier_run(*images, *chances, labels, (int64_t)count, workspace, bytes, NULL);
        for (size_t i = 0; status == CLASSIFIER_SUCCESS && i < count; i++)
            printf("%d %s (%.0f%%)\n", (int)labels[i], names[labels[i]], 100 * chances[i][labels[i]]);
    }
    if (status != CLASSIFIER_SUCCESS) fprintf(stderr, "the classifier failed with error %d\n", status);
    free(workspace);
    return status;
}
