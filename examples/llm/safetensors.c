#include "safetensors.h"

#include <endian.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "allocation.h"
#include "files.h"
#include "json.h"
#include "messages.h"

#define SINGLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"

struct safetensors {
    const char *folder;
    json_t *index; /* NULL with a single file */

    /* The one file that is open: a length, a JSON header of that length, then the data. */
    const char *name;
    struct mapping file;
    json_t *header;
    size_t data_start;
};

struct safetensors *safetensors_open(const char *folder)
{
    struct safetensors *files = allocate(1, sizeof *files);
    files->folder = folder;
    if (!file_exists(folder, SINGLE_FILE)) {
        if (!file_exists(folder, INDEX_FILE))
            die("%s has neither " SINGLE_FILE " nor " INDEX_FILE, folder);
        files->index = read_json(folder, INDEX_FILE);
    }
    return files;
}

static void close_file(struct safetensors *files)
{
    if (files->name)
        unmap_file(&files->file);
    json_decref(files->header);
}

void safetensors_close(struct safetensors *files)
{
    close_file(files);
    json_decref(files->index);
    free(files);
}

static void open_file(struct safetensors *files, const char *name)
{
    close_file(files);
    files->name = name;
    files->file = map_file(files->folder, name);

    uint64_t length = UINT64_MAX;
    if (files->file.size >= sizeof length)
        memcpy(&length, files->file.bytes, sizeof length);
    length = le64toh(length);
    if (length > files->file.size - sizeof length || length == UINT64_MAX)
        die("%s is cut short, or is not a safetensors file", name);
    json_error_t error;
    files->header = json_loadb(files->file.bytes + sizeof length, length, 0, &error);
    if (!files->header)
        die("%s: its header is not JSON: %s", name, error.text);
    files->data_start = sizeof length + length;
}

/* Opens the file that holds a tensor, and returns its entry in the header. */
static const json_t *find(struct safetensors *files, const char *tensor)
{
    const char *name =
        files->index ? member_text(member(files->index, "weight_map"), tensor) : SINGLE_FILE;
    if (!*name)
        die(INDEX_FILE " lacks the tensor %s", tensor);
    if (strchr(name, '/'))
        die(INDEX_FILE " names a file outside its folder: %s", name);
    if (!files->name || strcmp(files->name, name) != 0)
        open_file(files, name);
    const json_t *entry = member(files->header, tensor);
    if (!entry)
        die("%s lacks the tensor %s", name, tensor);
    return entry;
}

enum dtype safetensors_dtype(struct safetensors *files, const char *name)
{
    const char *text = member_text(find(files, name), "dtype");
    for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (strcmp(text, dtype_names[dtype]) == 0)
            return dtype;
    die("%s: %s has dtype \"%s\"; only BF16, F16 and F32 are supported", files->name, name, text);
}

static void require_shape(const struct safetensors *files, const char *name, const json_t *shape,
                          int rows, int columns)
{
    json_t *wanted = rows ? json_pack("[ii]", rows, columns) : json_pack("[i]", columns);
    if (!json_equal(shape, wanted))
        die("%s: %s has the shape %s, but config.json implies %s", files->name, name,
            json_dumps(shape ? shape : json_null(), JSON_ENCODE_ANY), json_dumps(wanted, 0));
    json_decref(wanted);
}

const void *safetensors_bytes(struct safetensors *files, const char *name, enum dtype dtype,
                              int rows, int columns)
{
    const json_t *entry = find(files, name);
    if (safetensors_dtype(files, name) != dtype)
        die("%s: %s is not %s like the embeddings; mixed dtypes are not supported", files->name,
            name, dtype_names[dtype]);
    require_shape(files, name, member(entry, "shape"), rows, columns);

    json_int_t start, end;
    size_t size = (size_t)(rows ? rows : 1) * columns * dtype_size(dtype);
    if (json_unpack(member(entry, "data_offsets"), "[II!]", &start, &end) != 0 || start < 0 ||
        end < start || (size_t)(end - start) != size)
        die("%s: the data_offsets of %s do not fit its shape", files->name, name);
    if ((size_t)end > files->file.size - files->data_start)
        die("%s is cut short: %s lies past its end", files->name, name);
    return files->file.bytes + files->data_start + start;
}
