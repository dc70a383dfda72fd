/* What ckptctl writes. Text from outside stays text: it cannot drive a terminal or break JSON. */
#ifndef CKPTCTL_OUTPUT_H
#define CKPTCTL_OUTPUT_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "store/medium/medium.h"
#include "store/pause.h"

/* Writes UTF-8 as it is, but control characters and invalid bytes as \n, \t or \xNN. */
void print_plain(FILE *to, const char *text, size_t length);

/* Whether that would write it unchanged. */
bool is_plain(const char *text);

/* Writes "ckptctl: " and one line of plain text to standard error. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Writes one line of a report to standard output: a label, then plain text. */
void print_field(const char *label, const char *format, ...) PRINTF_LIKE(2, 3);

struct short_text {
    char text[64];
};

/* For printf arguments, like size_text: "310 ms" or "2.5 h"; "1 fault" or "2 faults". */
struct short_text duration_text(uint64_t ns);
struct short_text count_text(uint64_t count, const char *noun);

/* "2026-01-31T12:00:00.250Z"; "epoch 3" or "epochs 3 to 9". */
struct short_text time_text(uint64_t wall_ns);
struct short_text epochs_text(uint64_t first, uint64_t last);

const char *medium_name(struct medium_traits medium);

/* A word for JSON, and a phrase that completes "the program is ...". */
const char *pause_name(enum pause_state state);
const char *pause_description(enum pause_state state);

/* JSON values. Text that is not UTF-8 is escaped as by print_plain, and NULL becomes null. */
json_t *json_text(const char *text);
json_t *json_count(uint64_t value);
json_t *json_seconds(uint64_t ns);
json_t *json_counters(const uint64_t *counters);

/* Writes a report to standard output, and frees it. NULL means that memory ran out. */
int print_json(json_t *report);

/* The same on one line, for a command that makes many reports. */
int print_json_line(json_t *report);

#endif
