/*
 * Compilers pass a struct as an array of bytes, and load its members by name and offset. Any other
 * mention of a parameter may take its address, after which every byte of them all counts as read.
 */
#include "interpose/ptx/parameters.h"

#include "base/error.h"
#include "base/util.h"
#include "interpose/ptx/lexer.h"

#define PARAMETERS_MAX 4096
#define STRUCT_BYTES_MAX 32768

struct entry {
    struct ptx_parameter *parameters;
    struct excerpt *names;
    size_t count, capacity, name_capacity;
    bool has_structs;
    bool reads_all;
};

void ptx_parameters_free(struct ptx_parameter *parameters, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(parameters[i].mask);
    free(parameters);
}

/* 0 unless it is a type such as .u32 or .b8. */
static uint32_t type_bytes(struct excerpt word)
{
    uint32_t bits;
    if (word.length < 3 || !strchr("bsuf", word.start[1]) ||
        !excerpt_integer(excerpt_after(word, 2), &bits))
        return 0;
    return bits <= 128 ? bits / 8 : 0;
}

static void read_declaration(struct lexer *lexer, struct entry *entry)
{
    uint32_t element_bytes = 0, length = 0;
    for (; lexer->kind == TOKEN_DIRECTIVE || lexer->kind == TOKEN_NUMBER; lexer_advance(lexer))
        if (lexer->kind == TOKEN_DIRECTIVE && !element_bytes)
            element_bytes = type_bytes(lexer->token);
    struct excerpt name = lexer_take(lexer, TOKEN_NAME);
    if (lexer_accept(lexer, "[")) {
        if (!excerpt_integer(lexer->token, &length) || length > STRUCT_BYTES_MAX)
            lexer_expected(lexer, "the length of a parameter");
        lexer_advance(lexer);
        lexer_expect(lexer, "]");
    }
    if (entry->count == PARAMETERS_MAX)
        lexer_exceeded(lexer, PARAMETERS_MAX, "parameters");
    if (lexer->status)
        return;

    struct ptx_parameter parameter = {.struct_bytes = element_bytes * length};
    if (!array_reserve(&entry->parameters, &entry->capacity, entry->count + 1, sizeof parameter) ||
        !array_reserve(&entry->names, &entry->name_capacity, entry->count + 1, sizeof name) ||
        (parameter.struct_bytes && !(parameter.mask = calloc(1, parameter.struct_bytes)))) {
        lexer_stop(lexer, fail_memory());
        return;
    }
    entry->has_structs |= parameter.struct_bytes > 0;
    entry->names[entry->count] = name;
    entry->parameters[entry->count++] = parameter;
}

static struct ptx_parameter *parameter_at(const struct lexer *lexer, const struct entry *entry)
{
    for (size_t i = 0; lexer->kind == TOKEN_NAME && i < entry->count; i++)
        if (excerpts_equal(entry->names[i], lexer->token))
            return &entry->parameters[i];
    return NULL;
}

/* After `ld`. Returns how many bytes it loads, or 0 if that is not plain to see. */
static uint32_t read_load(struct lexer *lexer)
{
    uint32_t bytes = 0, lanes = 1;
    for (; lexer->kind == TOKEN_DIRECTIVE; lexer_advance(lexer)) {
        if (lexer_at(lexer, ".v2") || lexer_at(lexer, ".v4") || lexer_at(lexer, ".v8"))
            lanes = (uint32_t)(lexer->token.start[2] - '0');
        else if (type_bytes(lexer->token))
            bytes = type_bytes(lexer->token);
    }
    return bytes * lanes;
}

/* After the parameter's name, within the brackets of a load. False: it is not understood. */
static bool note_load(struct lexer *lexer, struct ptx_parameter *parameter, uint32_t bytes)
{
    uint32_t offset = 0;
    if (lexer_accept(lexer, "+")) {
        if (!excerpt_integer(lexer->token, &offset))
            return false;
        lexer_advance(lexer);
    }
    if (!lexer_at(lexer, "]") || !bytes)
        return false;
    if (!parameter->mask)
        return offset == 0;
    if (offset > parameter->struct_bytes || bytes > parameter->struct_bytes - offset)
        return false;
    memset(parameter->mask + offset, 0xff, bytes);
    return true;
}

static void read_body(struct lexer *lexer, struct entry *entry)
{
    uint32_t loads = 0;
    for (uint32_t depth = 1; depth && lexer->kind != TOKEN_END;) {
        if (lexer_accept(lexer, "ld")) {
            loads = read_load(lexer);
            continue;
        }
        bool is_address = lexer_accept(lexer, "[");
        struct ptx_parameter *parameter = parameter_at(lexer, entry);
        depth += lexer_at(lexer, "{");
        depth -= lexer_at(lexer, "}");
        if (lexer_at(lexer, ";"))
            loads = 0;
        lexer_advance(lexer);
        if (parameter && !(is_address && note_load(lexer, parameter, loads)))
            entry->reads_all = true;
    }
}

/* After the kernel's name. False: it has no struct, or no body. */
static bool read_entry(struct lexer *lexer, struct entry *entry)
{
    if (!lexer_accept(lexer, "(") || lexer_at(lexer, ")"))
        return false;
    do
        read_declaration(lexer, entry);
    while (lexer_accept(lexer, ","));
    lexer_expect(lexer, ")");
    while (lexer->kind != TOKEN_END && !lexer_at(lexer, "{") && !lexer_at(lexer, ";") &&
           !lexer_at(lexer, ".entry") && !lexer_at(lexer, ".func"))
        lexer_advance(lexer);
    if (!entry->has_structs || !lexer_accept(lexer, "{"))
        return false;
    read_body(lexer, entry);
    for (size_t i = 0; entry->reads_all && i < entry->count; i++)
        if (entry->parameters[i].mask)
            memset(entry->parameters[i].mask, 0xff, entry->parameters[i].struct_bytes);
    return !lexer->status;
}

static void visit_entry(struct lexer *lexer, ptx_parameters_visitor *visit, void *context)
{
    struct entry entry = {0};
    struct excerpt name = lexer_take(lexer, TOKEN_NAME);
    bool wanted = read_entry(lexer, &entry);
    char *kernel = wanted ? strndup(name.start, name.length) : NULL;
    int status = wanted && !kernel ? fail_memory() : CONCORDIA_OK;
    if (kernel)
        status = visit(context, kernel, entry.parameters, entry.count);
    else
        ptx_parameters_free(entry.parameters, entry.count);
    if (status)
        lexer_stop(lexer, status);
    free(kernel);
    free(entry.names);
}

int ptx_find_structs(const char *text, size_t length, ptx_parameters_visitor *visit, void *context)
{
    struct lexer lexer;
    lexer_start(&lexer, (struct excerpt){text, (uint32_t)strnlen(text, length)});
    while (lexer.kind != TOKEN_END) {
        if (lexer_accept(&lexer, ".entry"))
            visit_entry(&lexer, visit, context);
        else
            lexer_advance(&lexer);
    }
    return lexer.status;
}
