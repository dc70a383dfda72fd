/* `ckptctl pause` and `resume`, inside the program. A pause of any of its stores holds all of it.
 */
#ifndef INTERPOSE_PAUSE_H
#define INTERPOSE_PAUSE_H

struct checkpoint;

/* From a writer's opening until just before it is closed. Others are ignored. */
void pause_listen(struct checkpoint *checkpoint);
void pause_stop_listening(struct checkpoint *checkpoint);

#endif
