#include "tools/softgpu/machine/settings.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tools/softgpu/support.h"

#define EVERY_TIME UINT64_MAX

struct machine_settings machine;

static struct {
    const char *name;
    uint64_t due;
    _Atomic uint64_t seen;
} injections[INJECTIONS] = {
    [INJECT_LAUNCH] = {.name = "launch"},
    [INJECT_ALLOC] = {.name = "alloc"},
    [INJECT_REGISTER] = {.name = "register"},
    [INJECT_LOAD] = {.name = "load"},
};

static bool parse_injection(char *item)
{
    const char *name = strsep(&item, ":");
    uint64_t due = EVERY_TIME;

    if (item && (!parse_count(item, &due) || due == 0))
        return false;
    for (size_t kind = 0; kind < INJECTIONS; kind++) {
        if (strcmp(injections[kind].name, name) == 0) {
            injections[kind].due = due;
            return true;
        }
    }
    return false;
}

static int read_injections(void)
{
    const char *list = getenv("SOFTGPU_FAULT");
    if (!list || !*list)
        return CONCORDIA_OK;

    char *copy = must_have(strdup(list));
    bool valid = true;
    for (char *rest = copy; rest && valid;)
        valid = parse_injection(strsep(&rest, ","));
    free(copy);
    if (!valid)
        return fail(CONCORDIA_INVALID,
                    "SOFTGPU_FAULT is '%s'; it takes launch[:N], alloc[:N], register[:N] or "
                    "load[:N], with N from 1, joined by commas",
                    list);
    return CONCORDIA_OK;
}

static int read_devices(void)
{
    const char *text = getenv("SOFTGPU_DEVICES");
    uint64_t count = 1;

    if (text && *text && (!parse_count(text, &count) || count < 1 || count > DEVICES_MAX))
        return fail(CONCORDIA_INVALID, "SOFTGPU_DEVICES is '%s'; it takes 1 to %d", text,
                    DEVICES_MAX);
    machine.devices = (unsigned)count;
    return CONCORDIA_OK;
}

static int read_window(void)
{
    const char *text = getenv("SOFTGPU_WINDOW");
    char *end;
    if (!text || !*text)
        return CONCORDIA_OK;
    machine.window = strtoull(text, &end, 0);
    if (*end || machine.window == 0 || machine.window % (UINT64_C(1) << 30))
        return fail(CONCORDIA_INVALID,
                    "SOFTGPU_WINDOW is '%s'; it takes an address that is a multiple of 1 GiB",
                    text);
    return CONCORDIA_OK;
}

/* Like NVIDIA's driver, this passes over values that make no sense. */
static uint64_t cuda_number(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    uint64_t value;

    return text && parse_count(text, &value) && value ? value : otherwise;
}

int machine_settings_read(void)
{
    uint64_t queues = cuda_number("CUDA_DEVICE_MAX_CONNECTIONS", 8);
    cpu_set_t allowed;

    machine.queues = queues < QUEUES_MAX ? (unsigned)queues : QUEUES_MAX;
    machine.launches_block = cuda_number("CUDA_LAUNCH_BLOCKING", 0);
    machine.processors =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
    return read_devices() || read_window() ? CONCORDIA_INVALID : read_injections();
}

bool injection_due(enum injection kind)
{
    uint64_t seen = ++injections[kind].seen;

    if (injections[kind].due != seen && injections[kind].due != EVERY_TIME)
        return false;
    complain("%s %llu fails, as SOFTGPU_FAULT asks", injections[kind].name,
             (unsigned long long)seen);
    return true;
}
