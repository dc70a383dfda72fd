/* The environment variables that softgpu obeys, and the faults that they ask for. */
#ifndef SOFTGPU_MACHINE_SETTINGS_H
#define SOFTGPU_MACHINE_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#define QUEUES_MAX 32
#define DEVICES_MAX 8

struct machine_settings {
    uint64_t window;     /* where the device's addresses begin, or 0 */
    unsigned devices;    /* SOFTGPU_DEVICES */
    unsigned queues;     /* CUDA_DEVICE_MAX_CONNECTIONS */
    bool launches_block; /* CUDA_LAUNCH_BLOCKING */
    unsigned processors; /* that this process may run on */
};

extern struct machine_settings machine;

int machine_settings_read(void);

enum injection {
    INJECT_LAUNCH,
    INJECT_ALLOC,
    INJECT_REGISTER,
    INJECT_LOAD,
    INJECTIONS,
};

/* Counts one more event of this kind, and says whether SOFTGPU_FAULT makes it fail. */
bool injection_due(enum injection kind);

#endif
