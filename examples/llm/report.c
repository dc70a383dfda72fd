#include "report.h"

#include "util.h"

static const char *const counters[] = {
    "logged_bytes", "payload_bytes", "resident_commits", "inline_commits", "executor_launches",
    "exits_parked", "exits_swapped", "exits_lifetime",   "exits_idle",     "exits_watchdog",
};

void report_step(struct report *report, const struct scheduler *scheduler,
                 const struct batch *batch, double seconds)
{
    bool decoding = true;
    size_t words = batch->sample_count;
    for (int i = 0; i < batch->row_count; i++) {
        const struct row *row = &batch->rows[i];
        decoding &= row->position >= scheduler->prompts[row->request].count;
        words += row->position + 1 == scheduler->lengths[row->request];
        words += scheduler_opened_block(scheduler, row) >= 0;
    }
    report->steps++;
    report->tokens_processed += batch->row_count;
    report->tokens_generated += batch->sample_count;
    report->state_bytes += batch->row_count * report->kv_bytes_per_token + words * sizeof(int);

    /* The first step of decoding may pay for what is loaded on first use. */
    if (decoding && report->decoding) {
        report->decode_steps++;
        report->decode_seconds += seconds;
    }
    report->decoding = decoding;
}

static void set_count(json_t *json, const char *key, uint64_t value)
{
    json_object_set_new(json, key, json_integer((json_int_t)value));
}

void report_write(const struct report *report, concordia_store *store, const char *path)
{
    json_t *json = json_pack("{ss}", "device", report->device);
    set_count(json, "resumed_step", report->resumed_step);
    set_count(json, "steps", report->steps);
    set_count(json, "tokens_generated", report->tokens_generated);
    set_count(json, "tokens_processed", report->tokens_processed);
    set_count(json, "decode_steps", report->decode_steps);
    json_object_set_new(json, "decode_seconds", json_real(report->decode_seconds));
    set_count(json, "kv_bytes_per_token", report->kv_bytes_per_token);
    set_count(json, "state_bytes", report->state_bytes);
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        uint64_t value = 0;
        if (store && concordia_counter(store, counters[i], &value) != CONCORDIA_OK)
            die("cannot report: %s", concordia_error());
        set_count(json, counters[i], value);
    }

    FILE *file = fopen(path, "we");
    if (!file || json_dumpf(json, file, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) != 0 ||
        fputc('\n', file) == EOF || fclose(file) != 0)
        die("cannot write %s: %m", path);
    json_decref(json);
}
