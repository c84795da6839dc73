/* The steps of examples/export/run, on a small data set. CLASSIFY and TARRY name the executables. */
#include "../examples/data_set.h"
#include "scratch.h"
#include "trials.h"

#include <string.h>

TEST(the_classifier_is_trained_saved_exported_and_linked) {
    const char *program = source_path("../examples/export/predict.c"), *data = data_set("data");
    const char *answers = expect_shell(formatted(
        "cd '%s' && \"$CLASSIFY\" --data . --save saved >log && \"$TARRY\" export saved --output classifier && "
        "%s -Wall -Wextra -Werror -I. '%s' classifier.o -lm -pthread -o predict && "
        "zcat t10k-images-idx3-ubyte.gz | tail -c +17 | ./predict | cut -d ' ' -f 1",
        data, native_tools().compiler, program));
    const char *labels = expect_shell(
        formatted("zcat '%s/t10k-labels-idx1-ubyte.gz' | tail -c +9 | od -An -v -tu1 -w1 | tr -d ' '", data));
    assert_int_equal(strlen(labels), 2 * IMAGES);
    assert_string_equal(answers, labels);
}
