/* The library is opened with local scope, so it can live beside another LLVM in the process, and is never closed. */
#include "backends/llvm/library.h"

#include "base/lock.h"
#include "base/memory.h"
#include "config.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define OLDEST_MAJOR 19
#define NEWEST_MAJOR 30

llvm_library llvm;

static bool is_replaced(const char *symbol, const char *usual_library) {
    Dl_info found;
    void *address = dlsym(RTLD_DEFAULT, symbol);
    return address && !(dladdr(address, &found) && strstr(found.dli_fname, usual_library));
}

/* Another LLVM whose names have no versions, as when a program links it statically and exports it, would take the place
 * of parts of ours. Deep binding prevents that, but it would also bypass an allocator that the program has put in. */
static int open_flags(void) {
    int flags = RTLD_LAZY | RTLD_LOCAL;
#ifdef RTLD_DEEPBIND
    bool has_other = dlsym(RTLD_DEFAULT, "LLVMContextCreate") || dlsym(RTLD_DEFAULT, "LLVMInstallFatalErrorHandler");
    if (has_other && !is_replaced("malloc", "libc.so") && !is_replaced("_Znwm", "libstdc++.so")) flags |= RTLD_DEEPBIND;
#endif
    return flags;
}

/* `folder` is empty, to leave the search to the loader, or ends with a slash. */
static void *open_version(const char *folder, int major) {
    char path[4096];
    snprintf(path, sizeof path, "%slibLLVM.so.%d.1", folder, major);
    void *handle = dlopen(path, open_flags());
    if (handle) return handle;
    snprintf(path, sizeof path, "%slibLLVM-%d.so", folder, major);
    return dlopen(path, open_flags());
}

static void *open_any_version(void) {
    void *handle = open_version(TARRY_LLVM_LIBDIR "/", TARRY_LLVM_MAJOR);
    if (!handle) handle = open_version("", TARRY_LLVM_MAJOR);
    for (int major = NEWEST_MAJOR; !handle && major >= OLDEST_MAJOR; major--) handle = open_version("", major);
    return handle;
}

static bool find(void *handle, const char *name, void *function) {
    void *address = dlsym(handle, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

static void initialise(void *handle, const char *architecture) {
    static const char *const parts[] = {"TargetInfo", "Target", "TargetMC", "AsmPrinter"};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char name[64];
        void (*function)(void);
        snprintf(name, sizeof name, "LLVMInitialize%s%s", architecture, parts[i]);
        if (find(handle, name, &function)) function();
    }
}

ty_status llvm_library_open(void) {
    static const struct {
        const char *name;
        void *function;
    } functions[] = {
#define ENTRY(name) {"LLVM" #name, &llvm.name},
        LLVM_FUNCTIONS(ENTRY)
#undef ENTRY
    };
    if (llvm.version[0] > 0) return TY_OK;
    void *handle = open_any_version();
    if (!handle)
        return error_set(TY_ERROR_BACKEND,
                         "the llvm backend is unusable: no libLLVM of version %d or later could be opened, in %s or on "
                         "the library path (on Debian, install libllvm%d)",
                         OLDEST_MAJOR, TARRY_LLVM_LIBDIR, TARRY_LLVM_MAJOR);
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (!find(handle, functions[i].name, functions[i].function))
            return error_set(TY_ERROR_BACKEND, "the llvm backend is unusable: libLLVM lacks %s", functions[i].name);
    initialise(handle, "X86");
    initialise(handle, "AArch64");
    lock_end_visits_at_exit();
    llvm.GetVersion(&llvm.version[0], &llvm.version[1], &llvm.version[2]);
    return TY_OK;
}

ty_status llvm_begin_visit(void) {
    if (lock_begin_visit()) return TY_OK;
    return error_set(TY_ERROR_STATE, "the process is exiting and LLVM has shut down, so no new kernel can be compiled");
}

/* LLVM makes more static objects as it works, and each registers its destructor then. */
void llvm_end_visit(void) {
    static _Atomic uint64_t visits;
    uint64_t count = ++visits;
    if ((count & (count - 1)) == 0) lock_end_visits_at_exit();
    lock_end_visit();
}

ty_status llvm_check(LLVMErrorRef failure, const char *doing) {
    if (!failure) return TY_OK;
    char *message = llvm.GetErrorMessage(failure);
    error_set(TY_ERROR_BACKEND, "LLVM failed to %s: %s", doing, message);
    llvm.DisposeErrorMessage(message);
    return TY_ERROR_BACKEND;
}
