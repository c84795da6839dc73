/* The CPUs whose code runs here. One has NEON's vectors and registers, in this machine's instructions. */
#include "backends/llvm/llvm.h"
#include "kernels.h"

#include <stdio.h>

static size_t find_cpus(const llvm_cpu **cpus) {
    static llvm_cpu found[5];
    static size_t count;
    *cpus = found;
    if (count > 0) return count;
    if (backend_llvm.open() != TY_OK) skip();
    llvm_cpu host = found[count++] = *llvm_default_cpu();
    if (host.target.vector_bytes > 32) count += llvm_cpu_of_host(host.triple, "x86-64-v3", &found[count]) == TY_OK;
    count += llvm_cpu_of_host(host.triple, "x86-64", &found[count]) == TY_OK;
    if (host.target.vector_bytes > 16 && host.target.fused_multiply_add) {
        assert_int_equal(llvm_cpu_named("aarch64", &found[count]), TY_OK);
        host.target = found[count].target;
        found[count++] = host;
    }
    return count;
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
