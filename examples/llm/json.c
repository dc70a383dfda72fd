#include "json.h"

#include <string.h>

#include "files.h"
#include "messages.h"

json_t *read_json(const char *folder, const char *name)
{
    struct mapping file = map_file(folder, name);
    json_error_t error;
    json_t *json = json_loadb(file.bytes, file.size, JSON_DECODE_INT_AS_REAL, &error);
    if (!json)
        die("%s/%s is not JSON: line %d: %s", folder, name, error.line, error.text);
    if (!json_is_object(json))
        die("%s/%s does not hold a JSON object", folder, name);
    unmap_file(&file);
    return json;
}

bool read_integer(const json_t *value, int least, int most, int *integer)
{
    double number = json_number_value(value);
    if (!json_is_number(value) || number < least || number > most)
        return false;
    *integer = (int)number;
    return *integer == number;
}

json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *member_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

void require_unset(const char *file, const json_t *object, const char *key)
{
    const json_t *value = member(object, key);
    if (value && !json_is_false(value) && !(json_is_string(value) && !json_string_length(value)))
        die("%s: %s is not supported", file, key);
}

void require_text(const char *file, const json_t *object, const char *key, const char *wanted)
{
    const char *text = member_text(object, key);
    if (strcmp(text, wanted) != 0)
        die("%s: %s \"%s\" is not supported, only \"%s\"", file, key, text, wanted);
}
