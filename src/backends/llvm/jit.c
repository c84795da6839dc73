/* One JIT serves the process, under LOCK_JIT. Each object has a resource tracker, which frees its pages. */
#include "backends/llvm/jit.h"

#include "backends/llvm/library.h"
#include "base/lock.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static LLVMOrcLLJITRef jit;

/* Failures also reach whoever looked a symbol up; without this ORC would print them too. */
static void ignore_error(void *unused, LLVMErrorRef failure) {
    (void)unused;
    llvm.ConsumeError(failure);
}

/* The program may have loaded this library with local scope, which hides libm from a search of the process. */
static ty_status define_maths(void) {
#define BOTH(name)                                                                                                     \
    {#name, (void (*)(void))(name)}, { #name "f", (void (*)(void))name##f }
    static const struct {
        const char *name;
        void (*function)(void);
    } maths[] = {BOTH(atan2), BOTH(ceil),  BOTH(cos),  BOTH(erf),       BOTH(exp),  BOTH(exp2),
                 BOTH(expm1), BOTH(floor), BOTH(fmod), BOTH(log),       BOTH(pow),  BOTH(log1p),
                 BOTH(log2),  BOTH(sin),   BOTH(tan),  BOTH(nearbyint), BOTH(tanh), BOTH(trunc)};
#undef BOTH
    LLVMOrcCSymbolMapPair symbols[COUNT_OF(maths)];
    const LLVMJITSymbolFlags flags = {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0};
    for (size_t i = 0; i < COUNT_OF(maths); i++) {
        symbols[i].Name = llvm.OrcLLJITMangleAndIntern(jit, maths[i].name);
        symbols[i].Sym = (LLVMJITEvaluatedSymbol){(uintptr_t)maths[i].function, flags};
    }
    LLVMOrcMaterializationUnitRef unit = llvm.OrcAbsoluteSymbols(symbols, COUNT_OF(symbols));
    LLVMErrorRef failure = llvm.OrcJITDylibDefine(llvm.OrcLLJITGetMainJITDylib(jit), unit);
    if (failure) llvm.OrcDisposeMaterializationUnit(unit);
    return llvm_check(failure, "define the C library's functions");
}

static ty_status create_jit(void) {
    TRY(llvm_check(llvm.OrcCreateLLJIT(&jit, NULL), "start its JIT"));
    llvm.OrcExecutionSessionSetErrorReporter(llvm.OrcLLJITGetExecutionSession(jit), ignore_error, NULL);
    ty_status status = define_maths();
    if (status != TY_OK) {
        ignore_error(NULL, llvm.OrcDisposeLLJIT(jit));
        jit = NULL;
    }
    return status;
}

ty_status jit_open(const char **triple) {
    TRY(llvm_library_open());
    if (!jit) TRY(create_jit());
    *triple = llvm.OrcLLJITGetTripleString(jit);
    return TY_OK;
}

static void rename_object(text *bytes, const char *name) {
    const size_t length = strlen(JIT_OBJECT_NAME);
    char *at = bytes->bytes, *end = at + bytes->length;
    while ((at = memmem(at, (size_t)(end - at), JIT_OBJECT_NAME, length)) != NULL) memcpy(at, name, length);
}

static ty_status load(llvm_object *object, jit_code *code) {
    static uint64_t serial;
    char name[sizeof JIT_OBJECT_NAME], symbol[sizeof name + 16];
    snprintf(name, sizeof name, "tarry_kernel_%016" PRIx64, ++serial);
    rename_object(&object->bytes, name);
    code->tracker = llvm.OrcJITDylibCreateResourceTracker(llvm.OrcLLJITGetMainJITDylib(jit));
    LLVMMemoryBufferRef bytes =
        llvm.CreateMemoryBufferWithMemoryRangeCopy(object->bytes.bytes, object->bytes.length, "");
    TRY(llvm_check(llvm.OrcLLJITAddObjectFileWithRT(jit, code->tracker, bytes), "load a kernel"));
    for (int i = 0; i < object->phase_count; i++) {
        LLVMOrcExecutorAddress address;
        snprintf(symbol, sizeof symbol, "%s_%d", name, i);
        TRY(llvm_check(llvm.OrcLLJITLookup(jit, &address, symbol), "link a kernel"));
        memcpy(&code->phases[i], &address, sizeof code->phases[i]);
    }
    return TY_OK;
}

ty_status jit_load(llvm_object *object, jit_code *code) {
    TRY(llvm_begin_visit());
    lock_acquire(LOCK_JIT);
    ty_status status = load(object, code);
    lock_release(LOCK_JIT);
    llvm_end_visit();
    return status;
}

void jit_unload(jit_code *code) {
    if (!code->tracker || !lock_begin_visit()) return;
    lock_acquire(LOCK_JIT);
    ignore_error(NULL, llvm.OrcResourceTrackerRemove(code->tracker));
    llvm.OrcReleaseResourceTracker(code->tracker);
    llvm.OrcSymbolStringPoolClearDeadEntries(
        llvm.OrcExecutionSessionGetSymbolStringPool(llvm.OrcLLJITGetExecutionSession(jit)));
    lock_release(LOCK_JIT);
    lock_end_visit();
}
