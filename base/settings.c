#include "base/settings.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

#define PREFIX "CONCORDIA_"
#define LONGEST_MS 3600000

static int find_word(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return (int)i;
    return -1;
}

static bool read_path(const char *text, void *field)
{
    *(const char **)field = text;
    return true;
}

static bool read_size(const char *text, void *field)
{
    return parse_store_size(text, field);
}

static bool read_ms(const char *text, void *field)
{
    uint64_t *ms = field;
    return parse_count(text, ms) && *ms >= 1 && *ms <= LONGEST_MS;
}

static bool read_switch(const char *text, void *field)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    int index = find_word(text, words, COUNT_OF(words));
    *(bool *)field = index % 2 == 1;
    return index >= 0;
}

static bool read_executor(const char *text, void *field)
{
    static const char *const words[] = {"auto", "resident", "inline"};
    int index = find_word(text, words, COUNT_OF(words));
    *(enum executor_mode *)field = index >= 0 ? (enum executor_mode)index : EXECUTOR_AUTO;
    return index >= 0;
}

static bool read_trace(const char *text, void *field)
{
    static const char *const words[] = {"auto", "off", "force"};
    int index = find_word(text, words, COUNT_OF(words));
    *(enum trace_mode *)field = index >= 0 ? (enum trace_mode)index : TRACE_AUTO;
    return index >= 0;
}

static bool read_automatic(const char *text, void *field)
{
    bool on, valid = read_switch(text, &on);
    *(enum automatic_mode *)field = on ? AUTOMATIC_ON : AUTOMATIC_OFF;
    return valid;
}

static bool read_either(const char *text, const char *no, const char *yes, bool *field)
{
    *field = strcasecmp(text, yes) == 0;
    return *field || strcasecmp(text, no) == 0;
}

static bool read_structs(const char *text, void *field)
{
    return read_either(text, "compare", "ignore", field);
}

static bool read_addresses(const char *text, void *field)
{
    return read_either(text, "any", "fixed", field);
}

static bool read_every(const char *text, void *field)
{
    return parse_count(text, field) && *(uint64_t *)field > 0;
}

static bool read_budget(const char *text, void *field)
{
    return parse_percentage(text, field);
}

static bool read_nccl_ms(const char *text, void *field)
{
    uint64_t *ms = field;
    *ms = NCCL_MS_OFF;
    return strcasecmp(text, "off") == 0 ||
           (parse_count(text, ms) && *ms >= 1 && *ms <= UINT64_C(24) * LONGEST_MS);
}

static bool read_fault(const char *text, void *field)
{
    static const char *const kinds[] = {"kill-commit", "kill-restore", "device-error", "hang"};
    char copy[64], *rest = copy;
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return false;
    int kind = find_word(strsep(&rest, "@"), kinds, COUNT_OF(kinds));
    const char *at = strsep(&rest, ":");

    struct fault *fault = field;
    *fault = (struct fault){.kind = (enum fault_kind)(kind + 1), .hang_ms = 60000};
    return kind >= 0 && at && parse_count(at, &fault->at) && fault->at > 0 &&
           (!rest || (fault->kind == FAULT_HANG && read_ms(rest, &fault->hang_ms)));
}

#define FIELD(name) offsetof(struct settings, name)
#define MS_WANTED "milliseconds, from 1 to 3600000"

static const struct variable {
    const char *name;
    size_t field;
    bool (*read)(const char *text, void *field);
    const char *wanted;
} variables[] = {
    {PREFIX "STORE", FIELD(store), read_path, "a path"},
    {PREFIX "SIZE", FIELD(size), read_size, STORE_SIZE_WANTED},
    {PREFIX "EXECUTOR", FIELD(executor), read_executor, "auto, resident or inline"},
    {PREFIX "STRICT", FIELD(strict), read_switch, "0 or 1"},
    {PREFIX "IDLE_MS", FIELD(idle_ms), read_ms, MS_WANTED},
    {PREFIX "LIFETIME_MS", FIELD(lifetime_ms), read_ms, MS_WANTED},
    {PREFIX "WATCHDOG_MS", FIELD(watchdog_ms), read_ms, MS_WANTED},
    {PREFIX "CACHE", FIELD(cache), read_path, "a path"},
    {PREFIX "NVRTC", FIELD(nvrtc), read_path, "a path"},
    {PREFIX "TRACE", FIELD(trace), read_trace, "auto, off or force"},
    {PREFIX "AUDIT", FIELD(audit), read_switch, "0 or 1"},
    {PREFIX "AUTO", FIELD(automatic), read_automatic, "0 or 1"},
    {PREFIX "STRUCTS", FIELD(ignores_structs), read_structs, "compare or ignore"},
    {PREFIX "ADDRESSES", FIELD(fixes_addresses), read_addresses, "any or fixed"},
    {PREFIX "EVERY", FIELD(every), read_every, "a whole number, 1 or more"},
    {PREFIX "BUDGET", FIELD(budget), read_budget, PERCENTAGE_WANTED},
    {PREFIX "HOLD_MS", FIELD(hold_ms), read_ms, MS_WANTED},
    {PREFIX "OVERWRITE", FIELD(overwrite), read_path, "a path"},
    {PREFIX "GROUP_MS", FIELD(group_ms), read_ms, MS_WANTED},
    {PREFIX "BOARD", FIELD(board), read_path, "a path"},
    {PREFIX "NCCL_MS", FIELD(nccl_ms), read_nccl_ms, "milliseconds, from 1 to 86400000, or off"},
    {PREFIX "FAULT", FIELD(fault), read_fault,
     "kill-commit@N, kill-restore@N, device-error@N or hang@N[:MS]"},
};

static void mention_unknown_variables(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        bool known = strncmp(*entry, PREFIX, strlen(PREFIX)) != 0;
        for (size_t i = 0; i < COUNT_OF(variables) && !known; i++)
            known = strlen(variables[i].name) == length &&
                    strncmp(*entry, variables[i].name, length) == 0;
        if (!known)
            notice("%.*s is not a Concordia variable, and is ignored", (int)length, *entry);
    }
}

int settings_read(struct settings *settings)
{
    static atomic_flag mentioned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&mentioned))
        mention_unknown_variables();

    *settings = (struct settings){.idle_ms = 100,
                                  .lifetime_ms = 10000,
                                  .watchdog_ms = 2000,
                                  .hold_ms = 5000,
                                  .group_ms = 60000,
                                  .budget = 0.01};
    for (const struct variable *v = variables; v < variables + COUNT_OF(variables); v++) {
        const char *text = secure_getenv(v->name);
        if (text && *text && !v->read(text, (char *)settings + v->field))
            return fail(CONCORDIA_INVALID, "%s is \"%s\", but must be %s", v->name, text,
                        v->wanted);
    }
    return CONCORDIA_OK;
}
