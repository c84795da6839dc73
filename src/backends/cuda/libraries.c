/* A library that has opened and has all its functions stays open. */
#include "backends/cuda/libraries.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define OLDEST_MAJOR 12
#define NEWEST_MAJOR (CUDA_VERSION / 1000 + 1)

cuda_libraries cuda;

typedef struct symbol {
    const char *name;
    void *member;
} symbol;

#define QUOTED(name) #name
#define SYMBOL(name) {QUOTED(name), &cuda.name},

static bool find_symbol(void *library, const char *name, void *member) {
    void *address = dlsym(library, name);
    memcpy(member, &address, sizeof address);
    return address != NULL;
}

/* Gives the name of the first that is missing, or NULL. */
static const char *find_symbols(void *library, const symbol *symbols, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!find_symbol(library, symbols[i].name, symbols[i].member)) return symbols[i].name;
    return NULL;
}

static ty_status check_driver(void *library) {
    static const symbol symbols[] = {DRIVER_FUNCTIONS(SYMBOL)};
    __typeof__(cuDriverGetVersion) *get_version = NULL;
    if (!find_symbol(library, "cuDriverGetVersion", &get_version) || get_version(&cuda.driver_version) != CUDA_SUCCESS)
        return error_set(TY_ERROR_BACKEND, CUDA_UNUSABLE "libcuda.so.1 is not a working driver, and may be the "
                                                         "toolkit's stub; install NVIDIA's driver");
    if (major_of(cuda.driver_version) < OLDEST_MAJOR)
        return error_set(TY_ERROR_BACKEND,
                         CUDA_UNUSABLE "the NVIDIA driver is too old: it supports CUDA %d.%d, and %d.0 is needed; "
                                       "update it to release 525 or later",
                         major_of(cuda.driver_version), minor_of(cuda.driver_version), OLDEST_MAJOR);
    const char *missing = find_symbols(library, symbols, COUNT_OF(symbols));
    return missing ? error_set(TY_ERROR_BACKEND, CUDA_UNUSABLE "the NVIDIA driver lacks %s; update it", missing)
                   : TY_OK;
}

ty_status cuda_open_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(TY_ERROR_BACKEND,
                         CUDA_UNUSABLE "there is no NVIDIA driver (%s); install one, or start the container with "
                                       "access to the GPU, or set BACKEND=llvm",
                         dlerror());
    if (check_driver(library) == TY_OK) return TY_OK;
    dlclose(library);
    return error_status();
}

/* On the loader's path, or else in a toolkit. */
static void *open_nvrtc_of(int major) {
    const char *toolkits[] = {getenv("CUDA_PATH"), getenv("CUDA_HOME"), "/usr/local/cuda", "/opt/cuda"};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "libnvrtc.so.%d", major);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; !library && i < 2 * COUNT_OF(toolkits); i++) {
        if (!toolkits[i / 2]) continue;
        snprintf(path, sizeof path, "%s/%s/libnvrtc.so.%d", toolkits[i / 2], i % 2 ? "lib" : "lib64", major);
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    return library;
}

/* The newest that suits the driver. Failing that any other, so that the error can say which of the two to change. */
static void *find_nvrtc(void) {
    const char *chosen = getenv("TARRY_NVRTC");
    void *library = NULL;
    if (chosen && *chosen) {
        library = dlopen(chosen, RTLD_NOW | RTLD_LOCAL);
        return library ? library
                       : error_null(TY_ERROR_BACKEND,
                                    CUDA_UNUSABLE "NVRTC did not load (%s); set TARRY_NVRTC to the path of the CUDA "
                                                  "toolkit's libnvrtc.so, or unset it",
                                    dlerror());
    }
    int suited = major_of(cuda.driver_version);
    for (int major = suited; !library && major >= OLDEST_MAJOR; major--) library = open_nvrtc_of(major);
    for (int major = suited + 1; !library && major <= NEWEST_MAJOR; major++) library = open_nvrtc_of(major);
    return library ? library
                   : error_null(TY_ERROR_BACKEND,
                                CUDA_UNUSABLE "NVRTC (libnvrtc.so.%d) was not found; install the CUDA toolkit and set "
                                              "CUDA_PATH to it, or set TARRY_NVRTC to the library's path",
                                suited);
}

/* NVRTC opens its builtins by name alone, which fails where its own folder is not on the loader's path. */
static void note_nvrtc_file(void *library) {
    Dl_info info;
    struct stat file;
    if (!dladdr(dlsym(library, "nvrtcVersion"), &info)) return;
    if (stat(info.dli_fname, &file) == 0) cuda.nvrtc_file_bytes = file.st_size;
    const char *slash = strrchr(info.dli_fname, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibnvrtc-builtins.so.%d.%d", slash ? (int)(slash + 1 - info.dli_fname) : 0,
             info.dli_fname, major_of(cuda.nvrtc_version), minor_of(cuda.nvrtc_version));
    dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static ty_status check_nvrtc(void *library) {
    static const symbol symbols[] = {NVRTC_FUNCTIONS(SYMBOL)};
    const char *missing = find_symbols(library, symbols, COUNT_OF(symbols));
    int major = 0, minor = 0;
    if (missing || cuda.nvrtcVersion(&major, &minor) != NVRTC_SUCCESS || major < OLDEST_MAJOR)
        return error_set(TY_ERROR_BACKEND,
                         CUDA_UNUSABLE "the NVRTC that was found is not that of CUDA %d or later; "
                                       "install a newer toolkit, and set CUDA_PATH or TARRY_NVRTC",
                         OLDEST_MAJOR);
    if (major > major_of(cuda.driver_version))
        return error_set(TY_ERROR_BACKEND,
                         CUDA_UNUSABLE "the NVIDIA driver is too old for NVRTC %d.%d: it supports CUDA %d.%d; update "
                                       "the driver, or install the toolkit of CUDA %d",
                         major, minor, major_of(cuda.driver_version), minor_of(cuda.driver_version),
                         major_of(cuda.driver_version));
    cuda.nvrtc_version = 1000 * major + 10 * minor;
    return TY_OK;
}

ty_status cuda_open_nvrtc(void) {
    void *library = find_nvrtc();
    if (!library) return error_status();
    if (check_nvrtc(library) != TY_OK) {
        dlclose(library);
        return error_status();
    }
    note_nvrtc_file(library);
    return TY_OK;
}
