#include "base/clock.h"
#include "tools/ckptctl/bench/bench.h"
#include "tools/ckptctl/common/output.h"

static void print_row(const struct row *row, double measure, bool met)
{
    char baseline[64] = "", goal[32] = "";
    if (row->baseline_name)
        snprintf(baseline, sizeof baseline, "%5.2f x %s (%.3g)", measure, row->baseline_name,
                 row->baseline);
    if (row->least > 0 || row->most > 0)
        snprintf(goal, sizeof goal, "%s %g: %s",
                 row->most > 0 ? "<=" : ">=", row->most > 0 ? row->most : row->least,
                 met ? "met" : "MISSED");
    printf("%-36s %7.3g %-5s %-36s %s\n", row->name, row->value, row->unit, baseline, goal);
    fflush(stdout);
}

static json_t *positive_or_null(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

void bench_report(struct bench *bench, struct row row)
{
    double measure = row.baseline_name ? row.value / row.baseline : row.value;
    bool met = row.most > 0 ? measure <= row.most : measure >= row.least;
    if (bench->prints)
        print_row(&row, measure, met);
    json_array_append_new(
        bench->rows,
        json_pack("{ss sf ss ss? so so so so so}", "name", row.name, "value", row.value, "unit",
                  row.unit, "baseline", row.baseline_name, "baseline_value",
                  positive_or_null(row.baseline), "ratio",
                  positive_or_null(row.baseline_name ? measure : 0), "at_least",
                  positive_or_null(row.least), "at_most", positive_or_null(row.most), "met",
                  row.least > 0 || row.most > 0 ? json_boolean(met) : json_null()));
}

void bench_skip(struct bench *bench, const char *name)
{
    if (bench->prints) {
        printf("%-36s not measured: ", name);
        print_plain(stdout, error_message(), strlen(error_message()));
        putchar('\n');
    }
    json_array_append_new(
        bench->rows, json_pack("{ss so}", "name", name, "skipped", json_text(error_message())));
}

static int compare_ratios(const void *a, const void *b)
{
    const struct round *first = a, *second = b;
    double difference = first->value / first->baseline - second->value / second->baseline;
    return (difference > 0) - (difference < 0);
}

struct round rounds_median(struct rounds *rounds)
{
    qsort(rounds->items, rounds->count, sizeof *rounds->items, compare_ratios);
    return rounds->items[rounds->count / 2];
}

void bench_report_rounds(struct bench *bench, struct row row, struct rounds *rounds)
{
    struct round median = rounds_median(rounds);
    row.value = median.value;
    row.baseline = median.baseline;
    bench_report(bench, row);
}

double bench_rate(uint64_t bytes, uint64_t start)
{
    return (double)bytes / (double)(clock_now() - start);
}

int bench_open(const char *path, uint64_t capacity, concordia_store **store)
{
    return concordia_open(&(struct concordia_options){sizeof(struct concordia_options), path,
                                                      "ckptctl bench", capacity,
                                                      .flags = capacity ? CONCORDIA_OPEN_FRESH
                                                                        : CONCORDIA_OPEN_READ_ONLY},
                          store);
}

int bench_commit(concordia_store *store)
{
    concordia_ticket ticket;
    int status = concordia_commit(store, 0, NULL, 0, &ticket);
    return status ? status : concordia_wait(store, ticket, CONCORDIA_FOREVER);
}

uint64_t bench_counter(concordia_store *store, const char *name)
{
    uint64_t value = 0;
    concordia_counter(store, name, &value);
    return value;
}
