/* What SOFTGPU_NCCL_FAULT asks for. */
#ifndef SOFTGPU_NCCL_FAULTS_H
#define SOFTGPU_NCCL_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

struct faults {
    uint64_t error_at, stick_at; /* a communicator's operations count from 1; 0: never */
    bool silent;                 /* a lost rank gives no asynchronous error */
};

/* Complains of a mistyped value, and returns false. */
bool faults_read(struct faults *faults);

#endif
