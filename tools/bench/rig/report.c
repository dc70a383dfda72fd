#include "tools/bench/rig/report.h"

#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "base/util.h"
#include "tools/bench/figures/machine.h"
#include "tools/bench/figures/row.h"
#include "tools/bench/rig/program.h"

static char note[200];

void report_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
}

void report(struct figure figure, const char *name_format, ...)
{
    char name[64];
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(name, sizeof name, name_format, arguments);
    va_end(arguments);
    if (figure.samples == 0 || !isfinite(figure.ratio))
        give_up("%s has no samples", name);
    printf(LINE_FIGURE "%s %zu %.6g %.6g %.6g %.3g %s\n", name, figure.samples, figure.value,
           figure.baseline, figure.ratio, figure.spread, note);
    note[0] = '\0';
}

const char *store_path(void)
{
    const char *path = getenv("CONCORDIA_STORE");
    if (!path)
        give_up("this program is run by `ckptctl bench`");
    return path;
}

bool has_room(uint64_t store_bytes, uint64_t memory_bytes)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", store_path());
    remove(path);
    const char *parent =
        dirname(dirname(path)); /* of the scratch folder, which the user never chose */
    struct statvfs folder;
    if (statvfs(parent, &folder) != 0)
        give_up("cannot examine %s: %m", parent);
    uint64_t room = folder.f_bavail * folder.f_frsize, memory = machine_free_memory();
    if (store_bytes > room) {
        skip("it needs %s in %s, which has %s free", size_text(store_bytes).text, parent,
             size_text(room).text);
        return false;
    }
    if (store_bytes + memory_bytes > memory / 2) {
        skip("it needs %s of memory, which is over half of the %s that is free",
             size_text(store_bytes + memory_bytes).text, size_text(memory).text);
        return false;
    }
    return true;
}
