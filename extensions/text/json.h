/* Reading JSON strictly: a setting that nobody asks for is refused. */
#ifndef TARRY_TEXT_JSON_H
#define TARRY_TEXT_JSON_H

#include "support.h"

#include <jansson.h>

enum { MAX_FILE_BYTES = 100000000 };

/* Checks that the contents of a file are UTF-8, and takes off a byte order mark. */
bool check_file_text(job *j, span *text);
/* The object that the contents of a file hold, for json_decref; or NULL. */
json_t *parse_object(job *j, span text);

static inline span json_span(const json_t *string) {
    return (span){json_string_value(string), json_string_length(string)};
}

/* An object of settings, in which null is the same as absent. After a failure, the takes give their defaults. */
typedef struct section {
    job *job;
    const char *name;
    json_t *object;
    const char *taken[32];
    size_t taken_count;
} section;

section section_open(job *j, const char *name, json_t *object);
/* Refuses a setting that was not taken. */
bool section_close(section *s);

/* NULL if it is absent. */
json_t *take(section *s, const char *key);
json_t *need_of_type(section *s, const char *key, json_type type);
/* For settings that cannot change the ids or the text. The list ends in NULL. */
void pass_over(section *s, const char *const *keys);
#define PASS_OVER(s, ...) pass_over(s, (const char *const[]){__VA_ARGS__, NULL})

/* As a default, makes a setting required. */
#define REQUIRED INT64_MIN
bool take_bool(section *s, const char *key, bool otherwise);
/* From 0 to `most`. */
int64_t take_count(section *s, const char *key, int64_t otherwise, int64_t most);
/* The setting is required if `otherwise` is NULL. */
span take_text(section *s, const char *key, const char *otherwise);
span take_character(section *s, const char *key);
/* The position of a name among `names`, which end in NULL. */
int take_choice(section *s, const char *key, int64_t otherwise, const char *const *names);
#define TAKE_CHOICE(s, key, otherwise, ...) take_choice(s, key, otherwise, (const char *const[]){__VA_ARGS__, NULL})

#endif
