#include "tools/ckptctl/commands/status_watch.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/util.h"
#include "store/inspect.h"
#include "tools/ckptctl/common/output.h"

#define LINES_PER_HEADING 20
#define ROW "%-8s %10s %10s %10s %11s %5s %10s %5s %10s %7s\n"

struct sample {
    struct store_activity activity;
    uint64_t taken_at;
};

uint64_t commits_in_flight(const uint64_t *counters)
{
    uint64_t resolved = counters[COUNTER_SEALED] + counters[COUNTER_VOIDED];
    return counters[COUNTER_COMMITS] - min_u64(counters[COUNTER_COMMITS], resolved);
}

/* A new writer's counters start from zero. */
static double rate(const struct sample *before, const struct sample *now, enum counter counter)
{
    uint64_t value = now->activity.counters[counter], old = before->activity.counters[counter];
    bool continues = now->activity.counters[COUNTER_OPENED_AT_NS] ==
                         before->activity.counters[COUNTER_OPENED_AT_NS] &&
                     value >= old;
    return (double)(continues ? value - old : value) * (double)NS_PER_S /
           (double)(now->taken_at - before->taken_at);
}

/* A dead writer's clock may be another boot's. */
static bool seal_age(const struct sample *now, uint64_t *age)
{
    uint64_t sealed_at = now->activity.counters[COUNTER_SEALED_AT_NS];
    *age = now->taken_at - min_u64(now->taken_at, sealed_at);
    return now->activity.writer_alive && sealed_at;
}

static double fill(const struct store_activity *activity)
{
    return (double)activity->counters[COUNTER_USED_BYTES] / (double)activity->capacity;
}

static uint64_t failed_commits(const uint64_t *counters)
{
    return counters[COUNTER_REFUSED] + counters[COUNTER_VOIDED];
}

static json_t *sample_json(const struct sample *before, const struct sample *now)
{
    const uint64_t *counters = now->activity.counters;
    uint64_t age;
    return json_pack("{ss sb so so sf sf so so sf so so}", "time", time_text(clock_wall()).text,
                     "writer_alive", now->activity.writer_alive, "epoch",
                     json_count(counters[COUNTER_SEALED_EPOCH]), "step",
                     json_count(counters[COUNTER_SEALED_STEP]), "commits_per_second",
                     rate(before, now, COUNTER_SEALED), "bytes_per_second",
                     rate(before, now, COUNTER_PAYLOAD_BYTES), "lag_commits",
                     json_count(commits_in_flight(counters)), "age_seconds",
                     seal_age(now, &age) ? json_seconds(age) : json_null(), "fill",
                     fill(&now->activity), "live_bytes", json_count(counters[COUNTER_LIVE_BYTES]),
                     "failed", json_count(failed_commits(counters)));
}

static void print_line(const struct sample *before, const struct sample *now)
{
    const uint64_t *counters = now->activity.counters;
    uint64_t age;
    printf("%.8s %10" PRIu64 " %10" PRIu64 " %10.1f %9s/s %5" PRIu64 " %10s %4.0f%% %10s %7" PRIu64
           "\n",
           strchr(time_text(clock_wall()).text, 'T') + 1, counters[COUNTER_SEALED_EPOCH],
           counters[COUNTER_SEALED_STEP], rate(before, now, COUNTER_SEALED),
           size_text((uint64_t)rate(before, now, COUNTER_PAYLOAD_BYTES)).text,
           commits_in_flight(counters),
           seal_age(now, &age)          ? duration_text(age).text
           : now->activity.writer_alive ? "never"
                                        : "no writer",
           100 * fill(&now->activity), size_text(counters[COUNTER_LIVE_BYTES]).text,
           failed_commits(counters));
}

static int take_sample(const char *path, struct sample *sample)
{
    int status = store_peek(path, &sample->activity);
    sample->taken_at = clock_now();
    return status;
}

int status_watch(const char *path, uint64_t interval_ns, uint64_t count, bool as_json)
{
    struct sample before;
    int status = take_sample(path, &before);
    for (uint64_t line = 0; !status && (count == 0 || line < count) && fflush(stdout) == 0;
         line++) {
        clock_sleep(interval_ns);
        struct sample now = before;
        status = take_sample(path, &now);
        if (status == CONCORDIA_NOT_FOUND) { /* as it is for a moment, when it is replaced */
            now.activity.writer_alive = false;
            status = CONCORDIA_OK;
        }
        if (status)
            break;
        if (!as_json && line % LINES_PER_HEADING == 0)
            printf(ROW, "UTC", "epoch", "step", "commits/s", "logged", "lag", "last seal", "fill",
                   "live", "failed");
        if (as_json)
            status = print_json_line(sample_json(&before, &now));
        else
            print_line(&before, &now);
        before = now;
    }
    return status;
}
