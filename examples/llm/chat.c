#include "chat.h"

#include <stdlib.h>
#include <string.h>

#include "allocation.h"
#include "files.h"
#include "json.h"
#include "messages.h"

#define TURN_START "<|im_start|>"
#define TURN_END "<|im_end|>"

static char *read_template(const char *folder)
{
    if (file_exists(folder, "chat_template.jinja")) {
        struct mapping file = map_file(folder, "chat_template.jinja");
        char *template = format_text("%.*s", (int)file.size, file.bytes);
        unmap_file(&file);
        return template;
    }
    json_t *json = read_json(folder, "tokenizer_config.json");
    char *template = format_text("%s", member_text(json, "chat_template"));
    json_decref(json);
    return template;
}

/* Jinja reads \n in a string as a new line. */
static void unescape_new_lines(char *text)
{
    for (char *escape; (escape = strstr(text, "\\n")); text = escape) {
        memmove(escape, escape + 1, strlen(escape));
        *escape = '\n';
    }
}

char *chat_system_turn(const char *folder)
{
    if (!folder)
        return format_text("%s", "");
    char *template = read_template(folder);
    if (!strstr(template, TURN_START) || strstr(template, "bos_token"))
        die("--chat supports only a plain ChatML chat_template, and %s has none", folder);
    unescape_new_lines(template);

    /* A default message is a system turn that lies whole within one Jinja string. */
    const char *start = template, *end = NULL;
    while (!end && (start = strstr(start, TURN_START "system\n"))) {
        end = strstr(start, TURN_END);
        if (!end || strcspn(start, "+{}") < (size_t)(end - start)) {
            end = NULL;
            start++;
        }
    }
    char *turn =
        end ? format_text("%.*s" TURN_END "\n", (int)(end - start), start) : format_text("%s", "");
    free(template);
    return turn;
}

void chat_add_prompt(const struct tokenizer *tokenizer, const char *system_turn, const char *text,
                     struct tokens *out)
{
    char *turn = format_text("user\n%s", text);
    tokenizer_add_text(tokenizer, system_turn, true, out);
    tokenizer_add_text(tokenizer, TURN_START, true, out);
    /* The user's words stay words: they cannot end the turn. */
    tokenizer_add_text(tokenizer, turn, false, out);
    tokenizer_add_text(tokenizer, TURN_END "\n" TURN_START "assistant\n", true, out);
    free(turn);
}
