#include "tools/gpu-kit/probes/table.h"

#include <stdarg.h>

#include "tools/bench/figures/row.h"
#include "tools/bench/rig/gpu.h"

static char title[128];
static const char *baseline_name;

void table_begin(const char *baseline, const char *title_format, ...)
{
    va_list arguments;
    va_start(arguments, title_format);
    vsnprintf(title, sizeof title, title_format, arguments);
    va_end(arguments);
    baseline_name = baseline;
    printf("\nOn %s:\n", gpu.name);
    row_print_columns(stdout);
}

void table_row(const struct samples *measured, const struct samples *baseline, const char *unit,
               const char *label_format, ...)
{
    char label[128];
    va_list arguments;
    va_start(arguments, label_format);
    vsnprintf(label, sizeof label, label_format, arguments);
    va_end(arguments);
    row_print(
        stdout,
        &(struct row){.title = title, .baseline = baseline_name, .label = label, .unit = unit},
        &(struct finding){figure_of(measured, baseline), .note = ""});
}
