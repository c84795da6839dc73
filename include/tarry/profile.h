/* Where the time goes, kernel by kernel. */
#ifndef TARRY_PROFILE_H
#define TARRY_PROFILE_H

#include <tarry/types.h>

TY_BEGIN_DECLS

typedef struct ty_profile ty_profile;

/* Starts to record the kernels, copies and index checks that all threads run; or gives NULL. One profile records at a
 * time. A GPU is waited for after each kernel, which slows the whole but times each alone. */
TY_API ty_profile *ty_profile_start(void);
/* Ends the recording. The calls below do too, if it has not ended. Both accept NULL. */
TY_API void ty_profile_stop(ty_profile *p);
TY_API void ty_profile_free(ty_profile *p);

/* The totals over the launches of one kernel. It lasts as long as the profile, and may gain fields at its end. */
typedef struct ty_profile_entry {
    /* Its loops, with the extents of its first launch, and its ops: "contract 64x256 over 784: add, maximum". */
    const char *name;
    int64_t calls;
    double seconds;
    /* The float operations that it stands for, and the bytes of the tensors that it read and wrote. */
    double flops, bytes;
} ty_profile_entry;

/* The number of kernels, 0 for NULL; and each of them from the slowest down, NULL past the last. */
TY_API size_t ty_profile_count(ty_profile *p);
TY_API const ty_profile_entry *ty_profile_at(ty_profile *p, size_t index);

/* A table of each kernel's share of the time, calls, GFLOP/s and GB/s. The text is delivered as by ty_format. */
TY_API TY_CHECKED ty_status ty_profile_format(ty_profile *p, char *destination, size_t capacity, size_t *length);
/* Prints that table to stdout. */
TY_API ty_status ty_profile_print(ty_profile *p);
/* Writes the first 2^20 launches as a Chrome trace, which Perfetto opens. */
TY_API TY_CHECKED ty_status ty_profile_save(ty_profile *p, const char *path);

TY_END_DECLS

#endif
