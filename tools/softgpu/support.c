#include "tools/softgpu/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct arena_piece {
    struct arena_piece *older;
    max_align_t bytes[];
};

void complain(const char *format, ...)
{
    char message[ERROR_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fprintf(stderr, "softgpu: %s\n", message);
}

void *must_have(void *memory)
{
    if (!memory) {
        complain("the host is out of memory");
        abort();
    }
    return memory;
}

void *allocate(size_t bytes)
{
    return must_have(calloc(1, bytes));
}

void *arena_allocate(struct arena *arena, size_t bytes)
{
    struct arena_piece *piece = allocate(sizeof(*piece) + bytes);

    piece->older = arena->newest;
    arena->newest = piece;
    return piece->bytes;
}

char *arena_print(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    char *printed;

    va_start(arguments, format);
    int length = vasprintf(&printed, format, arguments);
    va_end(arguments);
    must_have(length < 0 ? NULL : printed);

    char *text = memcpy(arena_allocate(arena, (size_t)length + 1), printed, (size_t)length);
    free(printed);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_piece *piece = arena->newest;
        arena->newest = piece->older;
        free(piece);
    }
}
