/* From JSON text to jansson's values. */
#ifndef TARRY_FRONTEND_FORMATS_DOCUMENT_READ_H
#define TARRY_FRONTEND_FORMATS_DOCUMENT_READ_H

#include "base/text.h"

#include <jansson.h>

/* The value that the text holds, or NULL. It recurses, so the text's depth must have been checked, and it needs the C
 * locale. Keys may not repeat, strings may not hold NUL, and integers must fit in 64 bits. */
json_t *document_read(const char *bytes, size_t count, const char *what);
/* json_string fails on bad UTF-8 just as it does for lack of memory. This tells the two apart. */
bool document_is_utf8(const char *string);

#endif
