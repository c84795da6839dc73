/* LLVM selects instructions and allocates registers; the loops are as lowering left them. */
#include "backends/llvm/object.h"

#include "backends/disk_cache.h"
#include "backends/llvm/library.h"
#include "backends/llvm/print.h"
#include "base/lock.h"
#include "base/settings.h"

#define PASSES "mem2reg"
#define OPTIMISATION LLVMCodeGenLevelDefault

/* ThreadSanitizer cannot see the atomics by which libLLVM's threads share its statics, so under it they take turns. */
#if defined(__SANITIZE_THREAD__)
#define TAKES_TURNS true
#elif defined(__has_feature)
#define TAKES_TURNS __has_feature(thread_sanitizer)
#else
#define TAKES_TURNS false
#endif

static ty_status failed(const char *doing, char *message) {
    error_set(TY_ERROR_INTERNAL, "LLVM failed to %s: %s", doing, message ? message : "it gave no reason");
    llvm.DisposeMessage(message);
    return TY_ERROR_INTERNAL;
}

static ty_status emit(LLVMTargetMachineRef machine, LLVMModuleRef module, text *bytes) {
    LLVMTargetDataRef data_layout = llvm.CreateTargetDataLayout(machine);
    llvm.SetModuleDataLayout(module, data_layout);
    llvm.DisposeTargetData(data_layout);

    LLVMPassBuilderOptionsRef options = llvm.CreatePassBuilderOptions();
    LLVMErrorRef failure = llvm.RunPasses(module, PASSES, NULL, options);
    llvm.DisposePassBuilderOptions(options);
    TRY(llvm_check(failure, "run its passes"));

    char *message = NULL;
    LLVMMemoryBufferRef object;
    if (llvm.TargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object))
        return failed("generate code", message);
    text_append(bytes, llvm.GetBufferStart(object), llvm.GetBufferSize(object));
    llvm.DisposeMemoryBuffer(object);
    return bytes->failed ? error_status() : TY_OK;
}

static ty_status compile_source(const llvm_cpu *cpu, const text *source, text *bytes) {
    char *message = NULL;
    LLVMTargetRef architecture;
    if (llvm.GetTargetFromTriple(cpu->triple, &architecture, &message)) return failed("find the target", message);
    LLVMTargetMachineRef machine = llvm.CreateTargetMachine(architecture, cpu->triple, cpu->name, cpu->features,
                                                            OPTIMISATION, LLVMRelocPIC, LLVMCodeModelSmall);
    if (!machine) return failed("describe the target", NULL);
    LLVMContextRef context = llvm.ContextCreate();
    LLVMMemoryBufferRef input = llvm.CreateMemoryBufferWithMemoryRangeCopy(source->bytes, source->length, "kernel");
    LLVMModuleRef module;
    ty_status status = llvm.ParseIRInContext(context, input, &module, &message) ? failed("parse", message) : TY_OK;
    if (status == TY_OK) {
        llvm.SetTarget(module, cpu->triple);
        status = emit(machine, module, bytes);
        llvm.DisposeModule(module);
    }
    llvm.ContextDispose(context);
    llvm.DisposeTargetMachine(machine);
    return status;
}

ty_status llvm_compile_source(const llvm_cpu *cpu, const text *source, text *bytes) {
    TRY(llvm_begin_visit());
    if (TAKES_TURNS) lock_acquire(LOCK_JIT);
    ty_status status = compile_source(cpu, source, bytes);
    if (TAKES_TURNS) lock_release(LOCK_JIT);
    llvm_end_visit();
    return status;
}

/* The source opens with a comment on everything else that shapes the code, so it is its own key in the cache. */
static bool write_source(const llvm_cpu *cpu, const kernel *k, const char *name, llvm_object *object, text *source) {
    lowered code;
    bool done = lower_kernel(k, &cpu->target, cpu->tuning, &code);
    if (done) {
        text_printf(source, "; LLVM %u.%u.%u, %s, level %d, for %s %s %s\n", llvm.version[0], llvm.version[1],
                    llvm.version[2], PASSES, (int)OPTIMISATION, cpu->triple, cpu->name, cpu->features);
        llvm_print(source, &code, &cpu->target, name);
        object->phase_count = code.phase_count;
        object->packing = code.packing;
        object->workspace = code.workspace;
        code.workspace.growth = NULL;
    }
    lowered_free(&code);
    return done && !source->failed;
}

ty_status llvm_object_compile(const llvm_cpu *cpu, const kernel *k, const char *name, llvm_object *object) {
    text source = {0};
    ty_status status = write_source(cpu, k, name, object, &source) ? TY_OK : error_status();
    if (status == TY_OK && settings_debug(DEBUG_SOURCE)) {
        text report = {0};
        text_append(&report, source.bytes, source.length);
        text_report(&report);
    }
    if (status == TY_OK && !disk_cache_find(&source, &object->bytes)) {
        status = llvm_compile_source(cpu, &source, &object->bytes);
        if (status == TY_OK) disk_cache_add(&source, &object->bytes);
    }
    text_free(&source);
    return status;
}

void llvm_object_free(llvm_object *object) {
    text_free(&object->bytes);
    memory_free(object->workspace.growth);
}
