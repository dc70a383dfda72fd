/* `ckptctl pause` and `resume`, inside the program. A pause of any of its stores holds all of it.
 */
#ifndef INTERPOSE_PROGRAM_PAUSE_H
#define INTERPOSE_PROGRAM_PAUSE_H

#include <stdbool.h>

struct checkpoint;

/* From a writer's opening until just before it is closed. Others are ignored. */
void pause_listen(struct checkpoint *checkpoint);
void pause_stop_listening(struct checkpoint *checkpoint);

/* For automatic mode. It is called with the program held and idle, and says whether it sealed. */
void pause_commit_with(bool (*commit)(void));

/* Whether the program is being held, or about to be. Takes no lock. */
bool pause_is_wanted(void);

#endif
