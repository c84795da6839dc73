/* Changes to single bytes of a safetensors file seldom get past its length and its JSON. So most mutations change one
 * value of the header, or of the graph within it, and write the file anew. */
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* A member of an object, or an element of an array. */
typedef struct spot {
    json_t *parent, *value;
    const char *key;
    size_t index;
} spot;

/* Draws one spot evenly, among those like `model` if that is given. */
typedef struct lottery {
    unsigned *seed;
    const spot *model;
    size_t seen;
    spot drawn;
} lottery;

static size_t below(unsigned *seed, size_t limit) { return (size_t)rand_r(seed) % limit; }

static bool is_like(const spot *a, const spot *b) {
    if (a->key && b->key) return strcmp(a->key, b->key) == 0;
    return !a->key && !b->key && json_typeof(a->value) == json_typeof(b->value);
}

static void enter(lottery *l, spot s) {
    if (s.parent && (!l->model || is_like(&s, l->model)) && below(l->seed, ++l->seen) == 0) l->drawn = s;
    for (size_t i = 0; i < json_array_size(s.value); i++)
        enter(l, (spot){s.value, json_array_get(s.value, i), NULL, i});
    for (void *at = json_object_iter(s.value); at; at = json_object_iter_next(s.value, at))
        enter(l, (spot){s.value, json_object_iter_value(at), json_object_iter_key(at), 0});
}

static spot draw(unsigned *seed, json_t *root, const spot *model) {
    lottery l = {seed, model, 0, {0}};
    enter(&l, (spot){.value = root});
    return l.drawn;
}

static json_t *other_integer(unsigned *seed, uint64_t old) {
    uint64_t near = below(seed, 5) - 2, power = UINT64_C(1) << below(seed, 64);
    const uint64_t choices[] = {near, near, old + near, old + near, -old, 2 * old, power + near, -power};
    return json_integer((json_int_t)choices[below(seed, sizeof choices / sizeof *choices)]);
}

static json_t *other_value(unsigned *seed, json_t *root, const spot *s) {
    size_t choice = below(seed, 10);
    const char *string = json_string_value(s->value);
    if (choice == 0) return json_deep_copy(draw(seed, root, NULL).value);
    if (choice < 8 && json_is_integer(s->value)) return other_integer(seed, (uint64_t)json_integer_value(s->value));
    if (string && string[0] == '%' && choice < 8)
        return choice == 1 ? other_integer(seed, 0)
                           : json_sprintf("%%%zu", below(seed, strtoul(string + 1, NULL, 10) % 100000 + 4));
    if (json_is_integer(s->value) && choice == 8) return json_sprintf("%%%zu", below(seed, 30));
    if (string && choice == 1) {
        char bytes[64];
        size_t length = strnlen(string, sizeof bytes);
        memcpy(bytes, string, length);
        return json_stringn(bytes, LLVMFuzzerMutate((uint8_t *)bytes, length, sizeof bytes));
    }
    return json_deep_copy(draw(seed, root, s).value);
}

static void change_one_value(unsigned *seed, json_t *root) {
    spot s = draw(seed, root, NULL);
    size_t choice = below(seed, 16);
    if (!s.parent) return;
    if (choice == 0)
        s.key ? json_object_del(s.parent, s.key) : json_array_remove(s.parent, s.index);
    else if (s.key)
        json_object_set_new(s.parent, s.key, other_value(seed, root, &s));
    else
        (choice == 1 ? json_array_insert_new : json_array_set_new)(s.parent, s.index, other_value(seed, root, &s));
}

static void change_header(unsigned *seed, json_t *header) {
    json_t *metadata = json_object_get(header, "__metadata__");
    json_t *graph = json_loads(json_string_value(json_object_get(metadata, "tarry.graph")), 0, NULL);
    if (graph && below(seed, 16) != 0) {
        change_one_value(seed, graph);
        char *printed = json_dumps(graph, JSON_COMPACT);
        json_object_set_new(metadata, "tarry.graph", json_string(printed));
        free(printed);
    } else {
        change_one_value(seed, header);
    }
    json_decref(graph);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    uint64_t length = UINT64_MAX;
    if (size >= sizeof length) memcpy(&length, data, sizeof length);
    bool whole = size >= sizeof length && length <= size - sizeof length && below(&seed, 8) != 0;
    json_t *header = whole ? json_loadb((char *)data + sizeof length, length, 0, NULL) : NULL;
    if (!header) return LLVMFuzzerMutate(data, size, max_size);
    change_header(&seed, header);
    char *printed = json_dumps(header, JSON_COMPACT);
    size_t rest = size - sizeof length - length, new_length = printed ? strlen(printed) : max_size;
    if (sizeof length + new_length + rest <= max_size) {
        memmove(data + sizeof length + new_length, data + size - rest, rest);
        memcpy(data + sizeof length, printed, new_length); // NOLINT: it is not NULL, and is not to be terminated
        memcpy(data, &new_length, sizeof length);
        size = sizeof length + new_length + rest;
    }
    free(printed);
    json_decref(header);
    return size;
}
