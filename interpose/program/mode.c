#include "interpose/program/mode.h"

#include <pthread.h>
#include <stdio.h>

#include "base/error.h"
#include "base/files.h"

atomic_bool automatic_is_on;

static struct settings settings;
static int status;
static char complaint[ERROR_MESSAGE_MAX];

static void read_settings(void)
{
    status = settings_read(&settings);
    char *store = NULL;
    if (!status && settings.store)
        status = path_anchor(settings.store, &store);
    settings.store = store;
    if (!status)
        return;
    snprintf(complaint, sizeof complaint, "%s", error_message());
    settings.trace = TRACE_OFF;
    settings.audit = false;
}

int hook_settings_read(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return status ? fail(status, "%s", complaint) : CONCORDIA_OK;
}

const struct settings *hook_settings(void)
{
    return &settings;
}
