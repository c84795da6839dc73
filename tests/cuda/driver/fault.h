/* How the stand-in gives up: a fault unwinds to the Driver API call that it happened in. */
#ifndef STANDIN_FAULT_H
#define STANDIN_FAULT_H

#include "standin.h"

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

extern standin_counts counts;

/* Records the complaint, prints it and returns the code. */
CUresult complain(CUresult code, const char *format, ...) __attribute__((format(printf, 2, 3)));
void complaint_clear(void);

/* Runs `work`, and gives the code of its fault if it has one. */
CUresult fault_catch(void (*work)(void *), void *context);
_Noreturn void fault(CUresult code, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Zeroed host memory. These end the process when there is none. */
void *host_allocate(size_t count, size_t size);
/* Makes room for element `count` of an array that has only ever grown by this function, and zeroes it. */
void *host_grow(void *array, size_t count, size_t size);
#define APPEND(array, count) ((array) = host_grow((array), (size_t)(count), sizeof *(array)), &(array)[(count)++])

#endif
