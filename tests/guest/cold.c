/* Linked with --wrap for cache_add and cache_intern, this keeps every plan and kernel out of the caches in memory. */
#include "runtime/cache.h"

__typeof__(cache_add) add_nothing __asm__("__wrap_cache_add");
__typeof__(cache_intern) intern_nothing __asm__("__wrap_cache_intern");

void add_nothing(cache *c, cache_entry *entry) { (void)c, (void)entry; }

cache_entry *intern_nothing(cache *c, cache_entry *entry) {
    (void)c;
    return entry;
}
