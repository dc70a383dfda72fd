/*
 * Ends a process whose communicator has failed or whose collective is stuck, so that its launcher
 * restarts the job. It never calls the driver or the loader, where the program may be stuck too.
 */
#ifndef INTERPOSE_NCCL_WATCHDOG_H
#define INTERPOSE_NCCL_WATCHDOG_H

/* With each new communicator. */
void watchdog_start(void);

/* A communicator may be destroyed unseen from now on, so NCCL must not be asked about any. */
void watchdog_stop_asking(void);

#endif
