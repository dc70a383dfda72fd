/* ckptctl dump: one object's bytes, raw or as a NumPy array. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/ckptctl/common/npy.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/progress.h"
#include "tools/ckptctl/common/stores.h"

#define CHUNK_BYTES MIB

static struct {
    const char *output;
    uint64_t epoch, offset, length;
    bool npy;
    const struct npy_type *type;
    struct npy_shape shape;
} options = {.length = UINT64_MAX};

struct chunk {
    uint64_t offset;
    unsigned char bytes[CHUNK_BYTES];
};

static int take_piece(void *context, uint64_t offset, const void *bytes, uint64_t length)
{
    struct chunk *chunk = context;
    memcpy(chunk->bytes + (offset - chunk->offset), bytes, length);
    return CONCORDIA_OK;
}

static int write_object(struct store *store, const char *name, FILE *to)
{
    static struct chunk chunk;
    progress_report *report = progress_begin("dumping");
    if (options.npy)
        npy_write_header(to, options.type, &options.shape);
    int status = CONCORDIA_OK;
    for (uint64_t done = 0, length; done < options.length && !status && !ferror(to);
         done += length) {
        length = min_u64(options.length - done, CHUNK_BYTES);
        chunk.offset = options.offset + done;
        memset(chunk.bytes, 0, length);
        status = store_read(store, name, chunk.offset, length, take_piece, &chunk);
        if (!status)
            npy_write_elements(to, options.type, chunk.bytes, length);
        if (report)
            report(done + length, options.length);
    }
    progress_end();
    return status;
}

static int write_and_close(struct store *store, const char *name, int fd)
{
    FILE *to = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (!to)
        return fail_errno("cannot write %s", options.output);
    int status = write_object(store, name, to);
    bool failed = ferror(to);
    if ((fclose(to) != 0 || failed) && !status)
        status = fail_errno("cannot write %s", options.output);
    return status;
}

/* A file appears whole or not at all, and as private as the store. */
static int write_file(struct store *store, const char *name)
{
    struct stat target, source;
    bool exists = stat(options.output, &target) == 0;
    if (exists && fstat(store->medium.fd, &source) == 0 && target.st_ino == source.st_ino &&
        target.st_dev == source.st_dev)
        return fail(CONCORDIA_INVALID, "%s is the store itself", options.output);
    if (exists && (lstat(options.output, &target) != 0 || !S_ISREG(target.st_mode)))
        return fail(CONCORDIA_INVALID, "%s is not a regular file; redirect standard output to it",
                    options.output);

    char *temporary;
    if (asprintf(&temporary, "%s.XXXXXX", options.output) < 0)
        return fail_memory();
    int fd = mkostemp(temporary, O_CLOEXEC), status = write_and_close(store, name, fd);
    if (!status && rename(temporary, options.output) != 0)
        status = fail_errno("cannot write %s", options.output);
    if (status && fd >= 0)
        unlink(temporary);
    free(temporary);
    return status;
}

static int dump_object(struct store *store, char **names)
{
    struct object_facts object;
    /* Exit code 3 would say that there is no store. */
    if (store_stat(store, names[0], &object))
        return CONCORDIA_SYSTEM;
    if (options.length == UINT64_MAX)
        options.length = object.size - min_u64(object.size, options.offset);
    if (options.offset > object.size || options.length > object.size - options.offset)
        return fail(CONCORDIA_INVALID, "\"%s\" has only %" PRIu64 " bytes", names[0], object.size);
    int status = npy_fit(options.type, &options.shape, options.length);
    if (status)
        return status;
    return options.output ? write_file(store, names[0]) : write_object(store, names[0], stdout);
}

static bool names_npy_file(const char *path)
{
    const char *extension = path ? strrchr(path, '.') : NULL;
    return extension && strcmp(extension, ".npy") == 0;
}

static int run_dump(char **operands)
{
    if (!options.output && isatty(STDOUT_FILENO))
        return usage_error(
            &dump_command,
            "an object's bytes are not for a terminal; redirect them, or give --output");
    options.npy |= options.type || options.shape.count || names_npy_file(options.output);
    if (!options.type)
        dtype_type.read("uint8", &options.type);
    return exit_code(with_reader(operands[0], options.epoch, dump_object, operands + 1));
}

const struct command dump_command = {
    .name = "dump",
    .summary = "write out an object's bytes",
    .description =
        "Writes an object's verified bytes to standard output, with zeros for its holes.\n"
        "It is safe beside a running writer.",
    .options =
        (const struct command_option[]){
            {"output", &path_type, &options.output, "write to this file instead, with mode 0600"},
            EPOCH_OPTION(&options.epoch),
            {"offset", &bytes_type, &options.offset, "begin at this byte"},
            {"length", &bytes_type, &options.length, "write this many (default: to the end)"},
            {"npy", &switch_type, &options.npy,
             "write a NumPy array; implied by the options below,\nand by an --output that ends in "
             ".npy"},
            {"dtype", &dtype_type, &options.type,
             "its elements (default: uint8); bfloat16 becomes float32"},
            {"shape", &shape_type, &options.shape, "such as -1,8,128 (default: flat)"},
            {0},
        },
    .operands = OPERANDS_OBJECT,
    .run = run_dump,
};
