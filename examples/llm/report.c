#include "report.h"

#include "arithmetic.h"
#include "messages.h"

/* The header names a version that drivers before CUDA 12.8 lack. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

static const char *const counters[] = {
    "logged_bytes",      "payload_bytes", "resident_commits", "inline_commits",
    "executor_launches", "exits_parked",  "exits_for_inline", "exits_swapped",
    "exits_lifetime",    "exits_idle",    "exits_watchdog",
};

void report_start_timing(struct report *report)
{
    report->step_seconds = json_array();
    report->kernel_seconds = json_array();
    CHECK(cuEventCreate(&report->kernels_began, CU_EVENT_DEFAULT));
    CHECK(cuEventCreate(&report->kernels_ended, CU_EVENT_DEFAULT));
}

void report_before_kernels(const struct report *report, CUstream stream)
{
    if (report->kernels_began)
        CHECK(cuEventRecord(report->kernels_began, stream));
}

void report_after_kernels(const struct report *report, CUstream stream)
{
    if (report->kernels_ended)
        CHECK(cuEventRecord(report->kernels_ended, stream));
}

static void keep_times(struct report *report, double seconds)
{
    float kernel_ms;
    CHECK(cuEventElapsedTime(&kernel_ms, report->kernels_began, report->kernels_ended));
    json_array_append_new(report->step_seconds, json_real(seconds));
    json_array_append_new(report->kernel_seconds, json_real(kernel_ms / 1000));
}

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
        if (report->kernels_began)
            keep_times(report, seconds);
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
    json_object_set_new(json, "step_seconds", report->step_seconds);
    json_object_set_new(json, "kernel_seconds", report->kernel_seconds);
    CHECK(cuEventDestroy(report->kernels_began));
    CHECK(cuEventDestroy(report->kernels_ended));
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
