/* What LLVM is told about hosts that this machine is not. */
#include "backends/llvm/cpu.h"
#include "backends/llvm/library.h"
#include "runner.h"

#include <stdio.h>

static char reported[64];

static char *name_of_host(void) { return (char *)"cortex-a710"; }
static char *features_of_host(void) { return reported; }

static const char *features_for(const char *triple, const char *features) {
    llvm_cpu cpu;
    llvm.GetHostCPUName = name_of_host;
    llvm.GetHostCPUFeatures = features_of_host;
    (void)snprintf(reported, sizeof reported, "%s", features);
    assert_int_equal(llvm_cpu_of_host(triple, NULL, &cpu), TY_OK);
    return cpu.features;
}

UNIT_TEST(sve_is_off_unless_the_host_reports_it) {
    assert_string_equal(features_for("aarch64-unknown-linux-gnu", "+neon,+crc"), "+neon,+crc,-sve");
    assert_string_equal(features_for("aarch64-unknown-linux-gnu", ""), "-sve");
    assert_string_equal(features_for("aarch64-unknown-linux-gnu", "+neon,+sve,+sve2"), "+neon,+sve,+sve2");
    assert_string_equal(features_for("x86_64-unknown-linux-gnu", "+sse2"), "+sse2");
}
