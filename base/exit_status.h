/* Statuses with which the runtime ends a program. They are promised, and none is its own fault. */
#ifndef BASE_EXIT_STATUS_H
#define BASE_EXIT_STATUS_H

/* An NCCL communicator has failed, or a collective is stuck: restart every rank. docs/nccl.md. */
#define EXIT_COLLECTIVE_FAILED 76

#endif
