/* Launches, which go to the stream at once, or between cuda_replay_begin and cuda_replay_end as CUDA graphs. */
#ifndef TARRY_BACKENDS_CUDA_REPLAY_H
#define TARRY_BACKENDS_CUDA_REPLAY_H

#include "backends/cuda/program.h"

typedef struct cuda_launch {
    const cuda_pass *pass;
    uint64_t serial; /* of the pass's program */
    unsigned blocks;
    size_t word_count;
} cuda_launch;

ty_status cuda_submit(const cuda_launch *l, const uint64_t *words);
/* Sends the launches that this thread has held back. Whatever else goes on the stream must come after this. */
ty_status cuda_flush(void);

void cuda_replay_begin(replay *r);
ty_status cuda_replay_end(void);
void cuda_replay_free(replay freed);

#endif
