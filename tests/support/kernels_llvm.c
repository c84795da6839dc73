/* The CPUs whose code runs here, and the vectors of the others in this machine's instructions. */
#include "backends/llvm/llvm.h"
#include "kernels.h"
#include "vectors.h"

#include <stdio.h>

static size_t find_cpus(const llvm_cpu **cpus) {
    static const char *const names[] = {"x86-64-v4", "x86-64-v3", "x86-64", "aarch64"};
    static llvm_cpu found[LENGTH_OF(names)];
    static bool known;
    *cpus = found;
    if (!known && backend_llvm.open() != TY_OK) skip();
    const llvm_cpu *host = llvm_default_cpu();
    for (size_t i = 0; !known && i < LENGTH_OF(names); i++) {
        if (llvm_cpu_of_host(host->triple, names[i], &found[i]) == TY_OK) continue;
        found[i] = *host;
        assert_int_equal(vectors_borrow(&found[i], names[i]), TY_OK);
    }
    known = true;
    return LENGTH_OF(names);
}

size_t kernels_machine_count(void) {
    const llvm_cpu *cpus;
    return find_cpus(&cpus);
}

const char *kernels_machine_name(size_t machine) {
    static char name[128];
    const llvm_cpu *cpus;
    find_cpus(&cpus);
    snprintf(name, sizeof name, "%.64s with %d-byte vectors", cpus[machine].name, cpus[machine].target.vector_bytes);
    return name;
}

const backend *kernels_compile(size_t machine, const kernel *k, program *p) {
    const llvm_cpu *cpus;
    find_cpus(&cpus);
    return llvm_compile_for(&cpus[machine], &k, 1, p) == TY_OK ? &backend_llvm : NULL;
}
