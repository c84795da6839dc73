/* The short examples, run as users run them. EXAMPLES names their folder. */
#include "process.h"
#include "scratch.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

static const char *output_of(const char *name) {
    const char *const arguments[] = {formatted("%s/%s", getenv("EXAMPLES"), name), NULL};
    return expect_outcome(process_wait(process_start(arguments)), 0, "").out;
}

TEST(first_prints_a_value_and_a_gradient) { assert_string_equal(output_of("first"), "[3.5, 0. ]\n[1, 2]\n"); }

TEST(fit_finds_the_wave) { assert_non_null(strstr(output_of("fit"), "amplitude 2.00  decay 0.50  frequency 3.00")); }

TEST(log_reports_while_it_grows) {
    const char *out = output_of("log");
    assert_non_null(strstr(out, "1000 rows"));
    assert_non_null(strstr(out, "996"));
}

TEST(ode_finds_the_pendulum) { assert_string_equal(output_of("ode"), "stiffness 4.00  damping 0.50\n"); }
