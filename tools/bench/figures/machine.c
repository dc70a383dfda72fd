#include "tools/bench/figures/machine.h"

#include <stdio.h>

#include "base/text.h"
#include "base/util.h"

struct machine_text machine_field(const char *path, const char *key)
{
    struct machine_text value = {""};
    FILE *file = fopen(path, "re");
    if (!file)
        return value;
    for (char line[256]; !*value.text && fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        const char *start = line + strlen(key) + strspn(line + strlen(key), ": \t");
        snprintf(value.text, sizeof value.text, "%.*s", (int)strcspn(start, "\n"), start);
    }
    fclose(file);
    return value;
}

uint64_t machine_bytes(const char *path, const char *key)
{
    return strtoull(machine_field(path, key).text, NULL, 10) * KIB;
}

uint64_t machine_free_memory(void)
{
    uint64_t available = machine_bytes("/proc/meminfo", "MemAvailable"), limit, used;
    if (parse_count(machine_field("/sys/fs/cgroup/memory.max", "").text, &limit) &&
        parse_count(machine_field("/sys/fs/cgroup/memory.stat", "anon ").text, &used))
        return min_u64(available, limit - min_u64(used, limit));
    return available;
}
