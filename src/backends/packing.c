#include "backends/packing.h"

#include "base/workers.h"

#include <string.h>

static int64_t volume_of(const packing_axis *axes, int64_t count) {
    int64_t volume = 1;
    for (int64_t i = 0; i < count; i++) volume *= axes[i].extent;
    return volume;
}

/* Of the element at a row-major position. */
static int64_t offset_of(const packing_axis *axes, int64_t count, int64_t position) {
    int64_t offset = 0;
    for (int64_t i = count - 1; i > 0; position /= axes[i--].extent)
        offset += position % axes[i].extent * axes[i].stride;
    return count ? offset + position * axes[0].stride : 0;
}

static int64_t depth_of(const packed_layout *l) { return volume_of(l->axes + l->batch_rank, l->rank - l->batch_rank); }

int64_t packed_panel_elements(const packed_layout *l) { return depth_of(l) * l->width; }
int64_t packed_panels(const packed_layout *l) { return (l->columns.extent + l->width - 1) / l->width; }

static int64_t all_panels(const packed_layout *l) { return volume_of(l->axes, l->batch_rank) * packed_panels(l); }

int64_t packed_bytes(const packed_layout *l) { return all_panels(l) * packed_panel_elements(l) * l->element_bytes; }

typedef struct filling {
    const packed_layout *layout;
    const char *argument;
    char *packed;
} filling;

/* It is inlined for each size of element, which makes the memcpy one move. */
static inline void fill_panel(const filling *f, int64_t number, int64_t size) {
    const packed_layout *l = f->layout;
    int64_t first_column = number % packed_panels(l) * l->width, depth = depth_of(l), step = l->columns.stride * size;
    int64_t lanes = l->columns.extent - first_column < l->width ? l->columns.extent - first_column : l->width;
    int64_t corner = offset_of(l->axes, l->batch_rank, number / packed_panels(l)) * size + first_column * step;
    char *to = f->packed + number * depth * l->width * size;
    if (lanes < l->width) memset(to, 0, (size_t)(depth * l->width * size));
    for (int64_t k = 0; k < depth; k++, to += l->width * size) {
        const char *from = f->argument + corner + offset_of(l->axes + l->batch_rank, l->rank - l->batch_rank, k) * size;
        for (int64_t lane = 0; lane < lanes; lane++) memcpy(to + lane * size, from + lane * step, (size_t)size);
    }
}

static void fill_panels(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const filling *f = context;
    for (int64_t number = begin; number < end; number++) {
        switch (f->layout->element_bytes) {
        case 1: fill_panel(f, number, 1); break;
        case 2: fill_panel(f, number, 2); break;
        case 4: fill_panel(f, number, 4); break;
        default: fill_panel(f, number, 8); break;
        }
    }
}

void packed_fill(const packed_layout *l, const void *argument, void *packed, int threads) {
    workers_run(fill_panels, &(filling){l, argument, packed}, all_panels(l), 1, threads);
}
