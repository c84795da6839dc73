/* Linked with --wrap=cache_add, this keeps every plan and kernel out of the caches in memory. */
#include "runtime/cache.h"

__typeof__(cache_add) add_nothing __asm__("__wrap_cache_add");

void add_nothing(cache *c, cache_entry *entry) { (void)c, (void)entry; }
