/* JSON, by jansson, within limits that bound the time, the memory and the stack that a hostile file can cost. */
#ifndef TARRY_FRONTEND_FORMATS_DOCUMENT_H
#define TARRY_FRONTEND_FORMATS_DOCUMENT_H

#include "base/text.h"

#include <jansson.h>

#define DOCUMENT_MAX_BYTES 100000000 /* that of the safetensors format */
#define DOCUMENT_MAX_DEPTH 32
#define DOCUMENT_MAX_VALUES 2000000

/* Whether the text of an object can begin with this character. */
bool document_may_begin(char c);
/* The object that the bytes hold, or NULL. A key may not repeat. `what` names the text in messages: "the header". */
json_t *document_parse(const char *bytes, size_t count, const char *what);
/* Appends the value in compact form, with keys in the order they were set. Refuses what document_parse would. */
ty_status document_print(text *out, const json_t *value, const char *what);
/* Records that one of jansson's constructors ran out of memory. */
ty_status document_out_of_memory(void);
/* Refuses NULL and bad UTF-8, on which json_string fails just as it does for lack of memory. */
ty_status document_check_string(const char *string, const char *what);

#endif
