/* Reads what stands outside functions' bodies, and the directives that may stand anywhere. */
#include "base/error.h"
#include "base/util.h"
#include "interpose/ptx/parser.h"

void skip_through(struct lexer *lexer, const char *closer)
{
    while (lexer->kind != TOKEN_END && !lexer_at(lexer, closer))
        lexer_advance(lexer);
    lexer_expect(lexer, closer);
}

static void skip_parentheses(struct lexer *lexer)
{
    if (!lexer_accept(lexer, "("))
        return;
    for (uint32_t depth = 1; depth;) {
        if (lexer->kind == TOKEN_END || lexer_at(lexer, ";") || lexer_at(lexer, "{")) {
            lexer_expect(lexer, ")");
            return;
        }
        depth += lexer_at(lexer, "(");
        depth -= lexer_at(lexer, ")");
        lexer_advance(lexer);
    }
}

static void skip_numbers(struct lexer *lexer)
{
    while (lexer->kind == TOKEN_NUMBER)
        lexer_advance(lexer);
}

/* It has no terminator, and an instruction may follow on its line. */
static void parse_location(struct lexer *lexer)
{
    skip_numbers(lexer);
    while (lexer_accept(lexer, ",")) {
        if (lexer_accept(lexer, "function_name")) {
            lexer_advance(lexer);
            lexer_accept(lexer, "+");
        } else {
            lexer_expect(lexer, "inlined_at");
        }
        skip_numbers(lexer);
    }
}

static void parse_file(struct lexer *lexer)
{
    lexer_take(lexer, TOKEN_NUMBER);
    lexer_take(lexer, TOKEN_STRING);
    if (lexer->kind == TOKEN_STRING) /* the first was its folder */
        lexer_advance(lexer);
    while (lexer_accept(lexer, ","))
        lexer_take(lexer, TOKEN_NUMBER);
}

bool parse_annotation(struct lexer *lexer)
{
    if (lexer_accept(lexer, ".loc"))
        parse_location(lexer);
    else if (lexer_accept(lexer, ".file"))
        parse_file(lexer);
    else if (lexer_accept(lexer, ".pragma"))
        skip_through(lexer, ";");
    else if (lexer_accept(lexer, ".section"))
        skip_through(lexer, "}");
    else
        return false;
    return true;
}

/* An array that names functions can serve an indirect call as its list of targets. */
static void parse_initializer(struct parser *parser, struct excerpt variable)
{
    struct lexer *lexer = &parser->lexer;

    for (uint32_t depth = 0; lexer->kind != TOKEN_END; lexer_advance(lexer)) {
        if (lexer_at(lexer, ";") || (!depth && (lexer_at(lexer, ",") || lexer_at(lexer, "}"))))
            return;
        depth += lexer_at(lexer, "{");
        depth -= lexer_at(lexer, "}");
        if (lexer->kind == TOKEN_NAME) {
            struct excerpt member = lexer->token;
            add_member(parser, function_named(parser, SYMBOL_TABLE, variable), member);
        }
    }
}

/* False: it is a texture, a sampler or a surface, and so has no bytes. */
static bool parse_type(struct lexer *lexer)
{
    bool has_bytes = true;

    while (lexer->kind == TOKEN_DIRECTIVE) {
        if (lexer_at(lexer, ".texref") || lexer_at(lexer, ".samplerref") ||
            lexer_at(lexer, ".surfref"))
            has_bytes = false;
        lexer_advance(lexer);
        skip_numbers(lexer);
        skip_parentheses(lexer);
    }
    return has_bytes;
}

bool parse_variables(struct parser *parser, bool external)
{
    static const char *const spaces[] = {".reg",   ".param",  ".global", ".const",
                                         ".local", ".shared", ".tex"};
    struct lexer *lexer = &parser->lexer;
    bool is_global = lexer_at(lexer, ".global");
    size_t space = 0;

    while (!lexer_accept(lexer, spaces[space]))
        if (++space == COUNT_OF(spaces))
            return false;
    if (lexer_accept(lexer, "[")) /* a bank of constants */
        skip_through(lexer, "]");
    bool listed = parse_type(lexer) && is_global && !external;
    do {
        struct excerpt name = lexer_take(lexer, TOKEN_NAME);
        if (listed) {
            const char *kept =
                parser->labels.depth ? PTX_VARIABLE_OF_FUNCTION : keep_string(parser, name);
            (void)LIST_ADD(lexer, parser->module->variables, kept);
        }
        if (lexer_accept(lexer, "<"))
            skip_through(lexer, ">");
        while (lexer_accept(lexer, "["))
            skip_through(lexer, "]");
        if (lexer_accept(lexer, "="))
            parse_initializer(parser, name);
    } while (lexer_accept(lexer, ","));
    lexer_expect(lexer, ";");
    return true;
}

/* Returns the operand of the .maxnreg that counts, which is the last. */
static struct excerpt parse_tuning(struct lexer *lexer)
{
    struct excerpt maximum = {0};

    while (lexer->kind == TOKEN_DIRECTIVE && !lexer_at(lexer, ".entry") &&
           !lexer_at(lexer, ".func") && !lexer_at(lexer, ".visible") &&
           !lexer_at(lexer, ".extern")) {
        if (lexer_accept(lexer, ".maxnreg")) {
            maximum = lexer_take(lexer, TOKEN_NUMBER);
        } else if (!parse_annotation(lexer)) {
            do
                lexer_advance(lexer);
            while (lexer->kind == TOKEN_NUMBER || lexer_at(lexer, ","));
        }
    }
    return maximum;
}

static void parse_function(struct parser *parser, bool is_kernel)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_module *module = parser->module;

    if (lexer_accept(lexer, ".attribute"))
        skip_parentheses(lexer);
    skip_parentheses(lexer);
    struct excerpt name = lexer_take(lexer, TOKEN_NAME);
    skip_parentheses(lexer);
    struct excerpt maximum = parse_tuning(lexer);
    if (!lexer_at(lexer, "{")) {
        if (lexer->kind != TOKEN_DIRECTIVE) /* before PTX 2.0, a declaration needs none */
            lexer_expect(lexer, ";");
        return;
    }

    parser->function = function_named(parser, SYMBOL_FUNCTION, name);
    if (!LIST_ADD(lexer, module->bodies, parser->function))
        return;
    struct function *function = current_function(parser);
    if (function->defined) {
        lexer_stop(lexer, fail(CONCORDIA_INVALID, "line %u: %.*s is defined twice", lexer->line,
                               EXCERPT_SHOWN(name)));
        return;
    }
    function->defined = true;
    function->brace = lexer->token.start;
    function->maximum = maximum;
    if (is_kernel) {
        struct ptx_kernel kernel = {.name = keep_string(parser, name)};
        function->kernel = module->kernels.count;
        (void)LIST_ADD(lexer, module->kernels, kernel);
    }
    parse_body(parser);
}

static void parse_alias(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    uint32_t alias = function_named(parser, SYMBOL_FUNCTION, lexer_take(lexer, TOKEN_NAME));

    lexer_expect(lexer, ",");
    add_member(parser, alias, lexer_take(lexer, TOKEN_NAME));
    lexer_expect(lexer, ";");
}

static void parse_definition(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    bool external = lexer_accept(lexer, ".extern");

    if (lexer_at(lexer, ".visible") || lexer_at(lexer, ".weak") || lexer_at(lexer, ".common"))
        lexer_advance(lexer);
    if (lexer_accept(lexer, ".entry"))
        parse_function(parser, true);
    else if (lexer_accept(lexer, ".func"))
        parse_function(parser, false);
    else if (lexer_accept(lexer, ".alias"))
        parse_alias(parser);
    else if (lexer_at(lexer, "@")) /* @@DWARF, which old compilers wrote */
        lexer_skip_line(lexer);
    else if (!parse_variables(parser, external))
        lexer_expected(lexer, "a function or a variable");
}

/* Takes up to three digits from the front. */
static unsigned take_digits(struct excerpt *text)
{
    unsigned value = 0;

    for (unsigned i = 0; i < 3 && text->length && *text->start >= '0' && *text->start <= '9'; i++) {
        value = value * 10 + (unsigned)(*text->start++ - '0');
        text->length--;
    }
    return value;
}

static void parse_version(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;

    lexer_expect(lexer, ".version");
    struct excerpt text = lexer->token;
    unsigned major = take_digits(&text);
    if (lexer->kind != TOKEN_NUMBER || !excerpt_begins(text, ".")) {
        lexer_expected(lexer, "a version such as 8.0");
        return;
    }
    text = excerpt_after(text, 1);
    parser->module->version = PTX_VERSION(major, take_digits(&text));
    lexer_advance(lexer);
}

static void parse_target(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct ptx_module *module = parser->module;

    lexer_expect(lexer, ".target");
    do {
        struct excerpt name = lexer_take(lexer, TOKEN_NAME);
        if (excerpt_begins(name, "sm_") || excerpt_begins(name, "compute_")) {
            const char *digits = name.start + strcspn(name.start, "_") + 1;
            struct excerpt number = excerpt_between(digits, name.start + name.length);
            module->architecture = take_digits(&number);
            module->outline.target = keep_string(parser, name);
        }
    } while (lexer_accept(lexer, ",") || lexer_accept(lexer, ".target"));
    if (!module->outline.target)
        lexer_expected(lexer, "a target such as sm_90");
}

void parse_module(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;

    parse_version(parser);
    parse_target(parser);
    if (lexer_accept(lexer, ".address_size") && !excerpt_is(lexer_take(lexer, TOKEN_NUMBER), "64"))
        parser->module->refusal = "the module's addresses do not have 64 bits";
    parser->module->header_end = lexer->previous_end;
    while (lexer->kind != TOKEN_END)
        if (!parse_annotation(lexer))
            parse_definition(parser);
}
