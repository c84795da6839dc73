/* All that ops, layers and file formats need of tensors, without the inside of a handle.
 *
 * The files of this folder are layers. Each calls only those on the lines above its own:
 *
 *     autocast, cell, group     the dtypes that ops cast to; storage; a group of processes
 *     handle, caller_memory     a view of a cell; memory that the caller shares with a cell
 *     history, overlap          a gradient's path past a write; cells that share elements
 *     body, journal             the cells that a branch or a loop touches, in a trace and outside one
 *     transform_frame           the transforms that the thread is inside
 *     scope, trace              who owns a handle; the shadows of cells while a function is traced
 *     captures, pending         what a traced body does to handles; the bounds on pending work
 *     data, value               nodes to host memory and back; handles to nodes and back
 *     transaction, write        writes that are made together or not at all; new nodes for cells
 *     call                      the frame of a public call
 *     the others                public calls, and what they share with ops */
#ifndef TARRY_FRONTEND_TENSOR_TENSOR_H
#define TARRY_FRONTEND_TENSOR_TENSOR_H

#include "frontend/tensor/call.h"
#include "frontend/tensor/data.h"
#include "frontend/tensor/guard.h"
#include "frontend/tensor/mode.h"
#include "frontend/tensor/value.h"
#include "frontend/tensor/write.h"

#endif
