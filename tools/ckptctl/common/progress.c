#include "tools/ckptctl/common/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"

#define BAR "##############################"
#define BAR_WIDTH ((int)sizeof BAR - 1)
#define REDRAW_NS (100 * NS_PER_MS)

static const char *current_label;
static uint64_t drawn_at;
static int drawn_width;

static void draw(uint64_t done, uint64_t total)
{
    uint64_t now = clock_now();
    if (drawn_width && now - drawn_at < REDRAW_NS)
        return;
    double share = total ? (double)min_u64(done, total) / (double)total : 0;
    drawn_at = now;
    drawn_width = fprintf(stderr, "\r%s [%-*.*s] %3.0f%%", current_label, BAR_WIDTH,
                          (int)(share * BAR_WIDTH), BAR, 100 * share);
}

progress_report *progress_begin(const char *label)
{
    current_label = label;
    return isatty(STDERR_FILENO) ? draw : NULL;
}

void progress_end(void)
{
    if (drawn_width)
        fprintf(stderr, "\r%*s\r", drawn_width, "");
    drawn_width = 0;
}
