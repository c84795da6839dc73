/* Lets one program run alone, or as one of the ranks that mpirun or srun starts. */
#ifndef EXAMPLES_LAUNCH_H
#define EXAMPLES_LAUNCH_H

#include <tarry/distributed.h>

/* The ranks that a launcher started or, without a launcher, this process alone; or NULL, after a message on stderr. */
ty_group *launch_join(void);
/* Frees the group, which may be NULL, and gives back the exit status. Free what uses the group first. A status other
 * than 0 ends every rank, since the others may be waiting for this one. */
int launch_leave(ty_group *ranks, int status);

#endif
