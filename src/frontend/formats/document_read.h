/* json_loadb, made safe against running out of memory. */
#ifndef TARRY_FRONTEND_FORMATS_DOCUMENT_READ_H
#define TARRY_FRONTEND_FORMATS_DOCUMENT_READ_H

#include <jansson.h>
#include <stdbool.h>

/* Gives false if memory ran out. Otherwise *root and *problem are as json_loadb left them. */
bool document_read(const char *bytes, size_t count, json_t **root, json_error_t *problem);

#endif
