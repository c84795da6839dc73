/* Instructions that move bits: between registers, to and from memory, and from global to shared memory. */
#include "machine.h"

#include <stdio.h>

/* Where generic addresses see the spaces that are not global. */
#define SHARED_WINDOW ((uint64_t)0x5a << 48)
#define FRAME_WINDOW ((uint64_t)0x5b << 48)

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

static space space_of(space stated, uint64_t address) {
    if (stated != SPACE_GENERIC) return stated;
    if (address >> 32 == SHARED_WINDOW >> 32) return SPACE_SHARED;
    return address >> 32 == FRAME_WINDOW >> 32 ? SPACE_FRAME : SPACE_GLOBAL;
}

static _Noreturn void refuse(const warp *w, const instruction *in, int lane, CUresult code, const char *problem,
                             space where, size_t offset, size_t bytes, touch how) {
    static const char *const spaces[] = {"generic", "global", "shared", "local", "parameter"};
    char message[256];
    (void)snprintf(message, sizeof message, "%s of %zu bytes at offset %td of %s memory: %s",
                   how == TOUCH_READ ? "a read" : "a write", bytes, (ptrdiff_t)offset, spaces[where], problem);
    machine_fault(w, in, lane, code, message);
}

unsigned char *access_lane(warp *w, const instruction *in, int lane, space where, uint64_t address, size_t bytes,
                           touch how) {
    block *b = w->block;
    const function *kernel = b->launch->kernel;
    size_t frame_bytes = (size_t)kernel->module->frame_bytes;
    size_t offset = (uint32_t)address;
    region own = {0};
    region *r = &own;
    moment when = b->when;
    where = space_of(where, address);
    if (where == SPACE_GLOBAL) r = heap_region(address, &offset);
    if (where == SPACE_FRAME) own = (region){.bytes = w->frames + (size_t)lane * frame_bytes, .size = frame_bytes};
    if (where == SPACE_PARAMETER)
        own = (region){.bytes = b->launch->parameters, .size = (size_t)kernel->parameter_bytes};
    if (where == SPACE_SHARED) {
        r = offset >= DYNAMIC_SHARED_BASE ? &b->dynamic_shared : &b->static_shared;
        if (offset >= DYNAMIC_SHARED_BASE) offset -= DYNAMIC_SHARED_BASE;
        when.launch = when.block;
        w->unfenced |= (lane_set)(how != TOUCH_READ) << lane;
    }
    if (!r || offset > r->size || bytes > r->size - offset)
        refuse(w, in, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds", where, offset, bytes, how);
    if (offset & (bytes - 1))
        refuse(w, in, lane, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", where, offset, bytes, how);
    const char *problem = r == &own ? NULL : region_touch(r, offset, bytes, how, w->first_thread + lane, &when);
    if (problem) refuse(w, in, lane, CUDA_ERROR_LAUNCH_FAILED, problem, where, offset, bytes, how);
    return r->bytes + offset;
}

static void count_sectors(const lanes addresses, lane_set which, size_t bytes) {
    uint64_t sectors[WARP_LANES];
    int count = 0;
    FOR_EACH_LANE(lane, which) {
        int seen = count;
        while (seen > 0 && sectors[seen - 1] != addresses[lane] / SECTOR_BYTES) seen--;
        if (seen == 0) sectors[count++] = addresses[lane] / SECTOR_BYTES;
    }
    int64_t total = __builtin_popcount(which) * (int64_t)bytes;
    counts.global_bytes += total;
    counts.global_vector_bytes += bytes == 16 ? total : 0;
    counts.global_sectors += count;
}

/* The banks serve 128 bytes' worth of lanes in a pass, unless two want different words of one bank. */
static void count_passes(const lanes addresses, lane_set which, size_t bytes) {
    int together = bytes <= BANK_BYTES ? WARP_LANES : BANKS * BANK_BYTES / (int)bytes;
    for (int first = 0; first < WARP_LANES; first += together) {
        uint32_t words[BANKS][WARP_LANES];
        int depths[BANKS] = {0};
        int passes = 0;
        for (int lane = first; lane < first + together; lane++) {
            if (!(which >> lane & 1)) continue;
            uint32_t word = (uint32_t)addresses[lane] / BANK_BYTES;
            int *depth = &depths[word % BANKS];
            int seen = *depth;
            while (seen > 0 && words[word % BANKS][seen - 1] != word) seen--;
            if (seen == 0) words[word % BANKS][(*depth)++] = word;
            passes = *depth > passes ? *depth : passes;
        }
        counts.shared_passes += passes > 0;
        counts.shared_conflicts += passes > 0 ? passes - 1 : 0;
    }
}

void access_count(space where, const lanes addresses, lane_set which, size_t bytes) {
    if (!which) return;
    where = space_of(where, addresses[__builtin_ctz(which)]);
    if (where == SPACE_GLOBAL) count_sectors(addresses, which, bytes);
    if (where == SPACE_SHARED) count_passes(addresses, which, bytes);
}

static void addresses_of(const warp *w, const operand *o, lanes addresses) {
    for (int lane = 0; lane < WARP_LANES; lane++)
        addresses[lane] = w->registers[o->registers[0]][lane] + (uint64_t)o->offset;
}

static uint64_t read_bytes(const unsigned char *from, size_t size) {
    uint64_t value = 0;
    if (size == sizeof(uint32_t))
        memcpy(&value, from, sizeof(uint32_t));
    else
        memcpy(&value, from, size);
    return value;
}

static void load(warp *w, const instruction *in) {
    size_t size = (size_t)in->type.bits / 8;
    size_t bytes = size * (size_t)in->vector;
    lanes addresses;
    addresses_of(w, &in->operands[1], addresses);
    FOR_EACH_LANE(lane, w->active) {
        const unsigned char *from = access_lane(w, in, lane, in->space, addresses[lane], bytes, TOUCH_READ);
        for (int i = 0; i < in->vector; i++, from += size)
            w->registers[in->operands[0].registers[i]][lane] = extend(read_bytes(from, size), in->type);
    }
    access_count(in->space, addresses, w->active, bytes);
}

static void store(warp *w, const instruction *in) {
    size_t size = (size_t)in->type.bits / 8;
    size_t bytes = size * (size_t)in->vector;
    lanes addresses;
    addresses_of(w, &in->operands[0], addresses);
    FOR_EACH_LANE(lane, w->active) {
        unsigned char *to = access_lane(w, in, lane, in->space, addresses[lane], bytes, TOUCH_WRITE);
        for (int i = 0; i < in->vector; i++, to += size)
            memcpy(to, &w->registers[in->operands[1].registers[i]][lane], size);
    }
    access_count(in->space, addresses, w->active, bytes);
}

static void compare_and_swap(warp *w, const instruction *in) {
    size_t size = (size_t)in->type.bits / 8;
    lanes addresses;
    addresses_of(w, &in->operands[1], addresses);
    FOR_EACH_LANE(lane, w->active) {
        unsigned char *at = access_lane(w, in, lane, in->space, addresses[lane], size, TOUCH_ATOMIC);
        uint64_t old = read_bytes(at, size);
        if (old == extend(source(w, in, 2)[lane], in->type)) memcpy(at, &source(w, in, 3)[lane], size);
        w->registers[in->operands[0].registers[0]][lane] = old;
    }
}

void move_within_frame(warp *w, const instruction *in) {
    FOR_EACH_LANE(lane, w->active) {
        unsigned char *frame = w->frames + (ptrdiff_t)lane * w->block->launch->kernel->module->frame_bytes;
        memcpy(frame + in->operands[0].offset, frame + in->operands[1].offset, (size_t)in->operands[2].offset);
    }
}

/* Either side may be in pieces, the lowest first. */
static void move(warp *w, const instruction *in) {
    const operand *to = &in->operands[0];
    const operand *from = &in->operands[1];
    ptx_type from_piece = {TYPE_UNSIGNED, in->type.bits / from->count, false};
    lanes whole = {0};
    for (int i = 0; i < from->count; i++)
        for (int lane = 0; lane < WARP_LANES; lane++)
            whole[lane] |= extend(w->registers[from->registers[i]][lane], from_piece) << i * from_piece.bits;
    for (int i = 0; i < to->count; i++) {
        for (int lane = 0; i > 0 && lane < WARP_LANES; lane++) whole[lane] >>= in->type.bits / to->count;
        write_register(w, to->registers[i], whole);
    }
}

static void select_by_predicate(warp *w, const instruction *in) {
    const uint64_t *a = source(w, in, 1);
    const uint64_t *b = source(w, in, 2);
    const uint64_t *condition = source(w, in, 3);
    lanes result;
    for (int lane = 0; lane < WARP_LANES; lane++) result[lane] = condition[lane] & 1 ? a[lane] : b[lane];
    write_register(w, in->operands[0].registers[0], result);
}

static void change_window(warp *w, const instruction *in, bool to_generic) {
    uint64_t window = in->space == SPACE_SHARED ? SHARED_WINDOW : in->space == SPACE_FRAME ? FRAME_WINDOW : 0;
    lanes result;
    for (int lane = 0; lane < WARP_LANES; lane++)
        result[lane] = source(w, in, 1)[lane] + (to_generic ? window : 0 - window);
    write_register(w, in->operands[0].registers[0], result);
}

static void address_to_generic(warp *w, const instruction *in) { change_window(w, in, true); }
static void address_from_generic(warp *w, const instruction *in) { change_window(w, in, false); }

/* The bytes move at once, but may not be touched until the wait. A fourth operand says how many to read, and the
 * rest become zeros. */
static void copy_async(warp *w, const instruction *in) {
    size_t bytes = (size_t)source(w, in, 2)[0];
    lanes to;
    lanes from;
    lane_set reading = 0;
    addresses_of(w, &in->operands[0], to);
    addresses_of(w, &in->operands[1], from);
    FOR_EACH_LANE(lane, w->active) {
        size_t wanted = in->operand_count == 4 ? (uint32_t)source(w, in, 3)[lane] : bytes;
        if (wanted != 0 && wanted != bytes)
            machine_fault(w, in, lane, CUDA_ERROR_NOT_SUPPORTED, "a cp.async that reads only some of its bytes");
        unsigned char *target = access_lane(w, in, lane, SPACE_SHARED, to[lane], bytes, TOUCH_COPY_START);
        memset(target, 0, bytes);
        if (wanted) memcpy(target, access_lane(w, in, lane, SPACE_GLOBAL, from[lane], bytes, TOUCH_READ), bytes);
        reading |= (lane_set)(wanted != 0) << lane;
        *APPEND(w->copies, w->copy_count) = (pending_copy){lane, w->groups_committed[lane], (int)bytes, to[lane]};
    }
    access_count(SPACE_SHARED, to, w->active, bytes);
    access_count(SPACE_GLOBAL, from, reading, bytes);
    counts.async_copies++;
}

static void commit_copies(warp *w, const instruction *in) {
    (void)in;
    FOR_EACH_LANE(lane, w->active) w->groups_committed[lane]++;
}

static void wait_for_copies(warp *w, const instruction *in) {
    int groups_left = (int)source(w, in, 0)[0];
    int kept = 0;
    for (int i = 0; i < w->copy_count; i++) {
        pending_copy c = w->copies[i];
        if (w->active >> c.lane & 1 && c.group < w->groups_committed[c.lane] - groups_left)
            (void)access_lane(w, in, c.lane, SPACE_SHARED, c.address, (size_t)c.bytes, TOUCH_COPY_END);
        else
            w->copies[kept++] = c;
    }
    w->copy_count = kept;
}

const opcode move_opcodes[] = {
    {"mov", 2, 0, move, FLOW_NEXT},
    {"selp", 4, 0, select_by_predicate, FLOW_NEXT},
    {"ld", 2, HAS_SPACE | HAS_VECTOR | HAS_HINT, load, FLOW_NEXT},
    {"st", 2, HAS_SPACE | HAS_VECTOR | HAS_HINT, store, FLOW_NEXT},
    {"atom.global.cas", 4, 0, compare_and_swap, FLOW_NEXT},
    {"atom.relaxed.global.cas", 4, 0, compare_and_swap, FLOW_NEXT}, /* as NVRTC spells it for sm_100 */
    {"cvta", 2, HAS_SPACE, address_to_generic, FLOW_NEXT},
    {"cvta.to", 2, HAS_SPACE, address_from_generic, FLOW_NEXT},
    {"cp.async.ca.shared.global", -1, 0, copy_async, FLOW_NEXT},
    {"cp.async.cg.shared.global", -1, 0, copy_async, FLOW_NEXT},
    {"cp.async.commit_group", 0, 0, commit_copies, FLOW_NEXT},
    {"cp.async.wait_group", 1, 0, wait_for_copies, FLOW_NEXT},
    {NULL, 0, 0, NULL, FLOW_NEXT},
};
