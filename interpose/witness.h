/* The hooks' side of ckpt/witness.h. */
#ifndef INTERPOSE_WITNESS_H
#define INTERPOSE_WITNESS_H

/* When the hooks are attached. May be repeated. */
void witness_introduce(void);

struct checkpoint;

/* Around the life of a writer, automatic or not: it takes pauses, and shows NCCL's counters. */
void witness_follow(struct checkpoint *checkpoint);
void witness_stop_following(struct checkpoint *checkpoint);

#endif
