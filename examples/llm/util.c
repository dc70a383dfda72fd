#include "util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* In one write, since ranks share their stderr. */
static void write_line(const char *format, va_list arguments)
{
    char line[8192];
    vsnprintf(line, sizeof line, format, arguments);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
    /* Work may still be running on the device, so exit handlers must not pull memory from it. */
    _exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size)
{
    return memset(reallocate(NULL, count, size), 0, count * size);
}

void *reallocate(void *memory, size_t count, size_t size)
{
    memory = reallocarray(memory, count ? count : 1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

char *format_text(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        die("out of memory");
    return text;
}

bool file_exists(const char *folder, const char *name)
{
    char *path = format_text("%s/%s", folder, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

struct mapping map_file(const char *folder, const char *name)
{
    char *path = format_text("%s/%s", folder, name);
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &info) != 0)
        die("cannot open %s: %m", path);
    if (!S_ISREG(info.st_mode) || info.st_size == 0)
        die("%s is empty, or not a file", path);
    const char *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        die("cannot map %s: %m", path);
    close(fd);
    free(path);
    return (struct mapping){bytes, (size_t)info.st_size};
}

void unmap_file(struct mapping *mapping)
{
    munmap((void *)mapping->bytes, mapping->size);
}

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
