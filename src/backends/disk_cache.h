/* Compiled code on disk, shared between processes. An entry is checksummed and renamed into place, so a damaged one is
 * a miss; the folder's size is bounded; and nothing here fails, since a folder that cannot be used only costs time. */
#ifndef TARRY_BACKENDS_DISK_CACHE_H
#define TARRY_BACKENDS_DISK_CACHE_H

#include "base/text.h"

/* The folder has this many parts, and a part that is found to be over its share drops the entries unused for longest.
 */
#define DISK_CACHE_PARTS 16
#define DISK_CACHE_BYTES ((int64_t)256 << 20)

/* The key is all that shapes the code: its source, the target, and the compiler's version and options. On a hit, the
 * code is appended to `code`, which starts empty. */
bool disk_cache_find(const text *key, text *code);
void disk_cache_add(const text *key, const text *code);

/* The entries in the folder and the bytes that they take, after removing those that can be if `clear` is set. */
typedef struct disk_cache_usage {
    int64_t entries, bytes;
} disk_cache_usage;
disk_cache_usage disk_cache_measure(bool clear);

#endif
