/* A bool that is part of a trace's signature if the body reads it, such as a module's training mode. See trace.c. */
#ifndef TARRY_FRONTEND_TENSOR_MODE_H
#define TARRY_FRONTEND_TENSOR_MODE_H

#include <stdbool.h>

typedef struct mode mode;
mode *mode_new(bool value);
bool mode_get(mode *m);
void mode_set(mode *m, bool value);
/* A mode also stands for the structure of its owner. A trace whose body watched it is dropped once it is touched. */
void mode_watch(mode *m);
void mode_touch(mode *m);
void mode_release(mode *m);

#endif
