/* Device memory, and the record of who touched it when.
 *
 * Time passes in epochs: a new one starts with each block and after each barrier. Two accesses to one byte, of which
 * one writes, race if they come from two threads in one epoch, or from two blocks of one launch. */
#ifndef STANDIN_MEMORY_H
#define STANDIN_MEMORY_H

#include "fault.h"

/* Every byte of fresh memory: a NaN in each float type. */
#define POISON 0xff

typedef struct history {
    uint32_t write_epoch, read_epoch;
    uint16_t writer, reader;
} history;

typedef struct region {
    unsigned char *bytes;
    size_t size;
    history *histories; /* one for each 2^grain bytes; made at first use, and finer when a narrower access comes */
    int grain;
} region;

typedef struct moment {
    uint32_t launch, block; /* the first epochs of these */
    uint32_t now;
} moment;

typedef enum touch {
    TOUCH_READ,
    TOUCH_WRITE,
    TOUCH_COPY_START, /* nobody may touch the bytes until the copy ends */
    TOUCH_COPY_END
} touch;

/* Records an access, which is aligned and in bounds. Gives what is wrong with it, or NULL. */
const char *region_touch(region *r, size_t offset, size_t bytes, touch how, int thread, const moment *when);
void region_forget(region *r);

/* Device addresses are not host addresses, so the host cannot use one by mistake, and they are far apart. */
uint64_t heap_allocate(size_t bytes, bool poisoned);
bool heap_free(uint64_t address);
size_t heap_bytes_in_use(void);
/* The allocation that an address falls in or near, and the offset from its start. NULL if there is none. */
region *heap_region(uint64_t address, size_t *offset);
/* The host's view of bytes that lie within one allocation, or NULL. */
void *heap_bytes(uint64_t address, size_t bytes);

#endif
