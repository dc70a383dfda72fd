/* The rewritten text. Added code brings no newline, so lines keep their numbers. */
#ifndef INTERPOSE_PTX_OUTPUT_H
#define INTERPOSE_PTX_OUTPUT_H

#include "interpose/ptx/module.h"

struct output {
    const struct ptx_module *module;
    char *text;
    size_t length, capacity;
    const char *copied; /* how far the module's text has been */
    char prefix[24];    /* of our names. It occurs nowhere in the module. */
    uint32_t labels;    /* numbered so far */
    uint32_t next_loop; /* the first of the module's counted loops that is yet to come */
    bool repeating;     /* the text is being copied a second time, and so without its newlines */
    int status;         /* of the first failure */
};

void output_start(struct output *out, const struct ptx_module *module);

/* Copies the module's text up to `place`. */
void output_copy_to(struct output *out, const char *place);

/* In `code`, ~ is the prefix, $ takes a struct excerpt, and # an unsigned. */
void output_code(struct output *out, const char *code, ...);

/* marks.c */
void put_mark_registers(struct output *out);
void put_marks(struct output *out, const struct function *function, const struct site *site);
void put_sink(struct output *out);

/* holds.c */
void put_hold_registers(struct output *out);
void put_entry_hold(struct output *out);
void put_counted_hold(struct output *out, const struct function *function, const struct site *site);

/* Goes to ~long<label> unless the loop that is about to start is sure to be short. */
void put_length_test(struct output *out, const struct counted_loop *loop, unsigned label);

/* Between a twin, which goes on to ~ended<label>, and its original. */
void put_long_entry(struct output *out, const struct site *back_edge, unsigned label);

#endif
