#include "interpose/loader/strangers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "interpose/loader/imports.h"
#include "interpose/table/contract.h"

static struct interpose_preload *_Atomic watched;

/* Also held across a fork, whose child would inherit the loader's list locked for good. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned long long loads_scanned;
static char phrase[256];

/* The program's own fork handlers may call dlclose. */
static _Thread_local bool forking;

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
    forking = true;
}

static void after_fork(void)
{
    forking = false;
    pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
    if (watched)
        watched->before_unload = NULL;
    after_fork();
}

/* The loader binds such an import straight to the driver, so its calls cannot be seen. */
static bool note_if_stranger(const char *object, const char *symbol)
{
    if (!watched->is_stranger(symbol) || !imports_defined_by(DRIVER_SONAME, symbol))
        return false;
    snprintf(phrase, sizeof phrase, "%.128s is linked against %.64s, which is not hooked",
             object[0] ? basename(object) : "the program", symbol);
    const char *none = NULL;
    atomic_compare_exchange_strong(&watched->stranger_called, &none, phrase);
    return true;
}

static void scan_imports(void)
{
    if (forking)
        return;
    pthread_mutex_lock(&lock);
    unsigned long long loads = imports_count_loads();
    if (loads != loads_scanned && !watched->stranger_called) {
        imports_visit(note_if_stranger);
        loads_scanned = loads;
    }
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void)
{
    pthread_atfork(before_fork, after_fork, in_child);
}

void strangers_watch(struct interpose_preload *preload)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    watched = preload;
    preload->before_unload = scan_imports;
}

const char *strangers_first_called(void)
{
    if (!watched)
        return NULL;
    scan_imports();
    return watched->stranger_called;
}
