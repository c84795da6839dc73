/* jansson's lexer ignores a failure to grow its buffer, and then crashes or calls the text invalid. So while a parse
 * runs, jansson's allocator is wrapped: a failure jumps out of the parser, and the blocks that it held are freed. The
 * wrapper only passes calls on to the allocator that the host has chosen, which is put back afterwards. */
#include "frontend/formats/document_read.h"

#include "base/list.h"
#include "base/lock.h"
#include "base/table.h"

#include <setjmp.h>

typedef struct parse {
    jmp_buf escape;
    table is_held;          /* by address */
    LIST(void *) addresses; /* the table's keys */
} parse;

static _Thread_local parse *current;
static json_malloc_t host_allocate;
static json_free_t host_release;
static int parse_count; /* under LOCK_SETTINGS */

static bool note_block(parse *p, void *block) {
    int64_t *held = LIST_RESERVE(&p->addresses, p->addresses.count + 1)
                        ? table_insert(&p->is_held, (const void *)&block, sizeof block, -1)
                        : NULL;
    if (!held) return false;
    if (*held < 0) p->addresses.at[p->addresses.count++] = block;
    *held = true;
    return true;
}

static void *allocate(size_t bytes) {
    void *block = host_allocate(bytes);
    if (!current || (block && note_block(current, block))) return block;
    if (block) host_release(block);
    longjmp(current->escape, 1);
}

static void release(void *block) {
    int64_t *held = current ? table_find(&current->is_held, (const void *)&block, sizeof block) : NULL;
    if (held) *held = false;
    host_release(block);
}

static void count_parse(int change) {
    lock_acquire(LOCK_SETTINGS);
    if (parse_count == 0) {
        json_get_alloc_funcs(&host_allocate, &host_release);
        json_set_alloc_funcs(allocate, release);
    }
    parse_count += change;
    if (parse_count == 0) json_set_alloc_funcs(host_allocate, host_release);
    lock_release(LOCK_SETTINGS);
}

static bool try_to_parse(parse *p, const char *bytes, size_t count, json_t **root, json_error_t *problem) {
    if (setjmp(p->escape)) return false;
    *root = json_loadb(bytes, count, JSON_REJECT_DUPLICATES, problem);
    return true;
}

bool document_read(const char *bytes, size_t count, json_t **root, json_error_t *problem) {
    parse p = {0};
    count_parse(1);
    current = &p;
    bool had_memory = try_to_parse(&p, bytes, count, root, problem);
    current = NULL;
    for (size_t i = 0; !had_memory && i < p.addresses.count; i++)
        if (*table_find(&p.is_held, (const void *)&p.addresses.at[i], sizeof(void *))) host_release(p.addresses.at[i]);
    count_parse(-1);
    table_free(&p.is_held);
    LIST_FREE(&p.addresses);
    return had_memory;
}
