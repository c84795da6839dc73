/* What the files of the Driver API share. One lock covers everything, so calls from several threads run in turn. */
#ifndef STANDIN_DRIVER_H
#define STANDIN_DRIVER_H

#include "machine.h"

typedef struct configuration {
    int arch, devices;
    size_t memory_bytes;
    int shared_bytes_opt_in;
    bool dry, refuse_spills;
} configuration;

extern configuration config;

/* Takes the lock, and checks that the driver is initialised in this process and that a sound context is current. */
CUresult driver_enter(void);
CUresult driver_leave(CUresult result);

/* The body of an entry point that needs a context. */
#define IN_CONTEXT(call)                                                                                               \
    CUresult entered = driver_enter();                                                                                 \
    return driver_leave(entered == CUDA_SUCCESS ? (call) : entered)

/* Only streams that were created in the current context pass: the default stream would wait for other libraries. */
CUresult driver_check_stream(CUstream stream);
/* Keeps a kernel's fault, so that every later call reports it. */
void driver_note_launch(CUresult result);

/* Checks a launch against the limits, and copies its parameters into memory that the caller frees. */
CUresult launch_prepare(const CUDA_KERNEL_NODE_PARAMS *request, launch *l);
void launch_run(const launch *l);

#endif
