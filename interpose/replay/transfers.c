#include "interpose/replay/transfers.h"

#include "base/error.h"
#include "interpose/memory/baseline.h"
#include "interpose/memory/queries.h"
#include "interpose/memory/referents.h"
#include "interpose/replay/answers.h"
#include "interpose/replay/digest.h"
#include "interpose/replay/replay.h"

#define PIECE_BYTES (64 * KIB)      /* read twice, the second time from the cache */
#define CHANCE_BYTES_MIN (64 * KIB) /* in less, what looks like an address is taken for one */

enum place_kind {
    PLACE_UNKNOWN,
    PLACE_DEVICE,
    PLACE_PAGEABLE,
    PLACE_PINNED
};

/* Mapped memory is many allocations side by side. */
static bool is_all_allocated(uint64_t address, uint64_t bytes, struct referent referent)
{
    while (referent.kind == REFERENT_ALLOCATION && referent.reach > 0 && referent.reach < bytes) {
        address += referent.reach;
        bytes -= referent.reach;
        referent = referent_of(address);
    }
    return referent.kind == REFERENT_ALLOCATION && referent.reach >= bytes;
}

/* With unified addresses, the driver goes by the address and not by what it is said to be. */
static enum place_kind locate(struct target *end, CUmemorytype said, uint64_t *digest)
{
    struct referent referent = referent_of(end->address);
    uint64_t extent = target_extent(*end);
    if (is_all_allocated(end->address, extent, referent)) {
        DIGEST(digest, referent.id, referent.offset, end->rows > 1 ? end->pitch : 0,
               end->slices > 1 ? end->slice_pitch : 0);
        return PLACE_DEVICE;
    }
    if (referent.kind == REFERENT_PINNED && referent.reach >= extent) {
        end->address = (uintptr_t)referent.host;
        return PLACE_PINNED;
    }
    bool is_device = referent.kind != REFERENT_PINNED && referent.reach > 0;
    if (is_device || end->address == 0 || add_saturating(end->address, extent) == UINT64_MAX)
        return PLACE_UNKNOWN;
    bool is_host = said == CU_MEMORYTYPE_HOST ||
                   (said == CU_MEMORYTYPE_UNIFIED && pointer_place(end->address).on_host);
    return is_host ? PLACE_PAGEABLE : PLACE_UNKNOWN;
}

static struct target source_of(const CUDA_MEMCPY3D *copy)
{
    return target_of_copy_3d(&(CUDA_MEMCPY3D){.dstMemoryType = copy->srcMemoryType,
                                              .dstHost = (void *)copy->srcHost,
                                              .dstDevice = copy->srcDevice,
                                              .dstXInBytes = copy->srcXInBytes,
                                              .dstY = copy->srcY,
                                              .dstZ = copy->srcZ,
                                              .dstPitch = copy->srcPitch,
                                              .dstHeight = copy->srcHeight,
                                              .WidthInBytes = copy->WidthInBytes,
                                              .Height = copy->Height,
                                              .Depth = copy->Depth});
}

static bool is_empty(const CUDA_MEMCPY3D *copy)
{
    return copy->WidthInBytes == 0 || copy->Height == 0 || copy->Depth == 0;
}

struct transfer transfer_of(const CUDA_MEMCPY3D *copy)
{
    struct transfer transfer = {.to = target_of_copy_3d(copy), .from = source_of(copy)};
    DIGEST(&transfer.digest, copy->WidthInBytes, copy->Height, copy->Depth);
    if (is_empty(copy))
        return transfer;
    enum place_kind to = locate(&transfer.to, copy->dstMemoryType, &transfer.digest);
    enum place_kind from = locate(&transfer.from, copy->srcMemoryType, &transfer.digest);
    transfer.host_end_is_pinned = to == PLACE_PINNED || from == PLACE_PINNED;
    if (to == PLACE_UNKNOWN || from == PLACE_UNKNOWN)
        transfer.doubt = "a copy uses memory that was not seen being allocated";
    else if (to == PLACE_DEVICE)
        transfer.kind = from == PLACE_DEVICE ? CALL_DEVICE_WRITE : CALL_UPLOAD;
    else if (from == PLACE_DEVICE)
        transfer.kind = CALL_READ_BACK;
    else
        transfer.doubt = "it has the driver copy from host memory to host memory";
    DIGEST(&transfer.digest, transfer.kind);
    return transfer;
}

/* Visits pieces that end with a granule or a row. `from` is NULL if the source's address is. */
static void for_each_piece(struct call *call, struct target to, struct target from,
                           void (*visit)(struct call *, CUdeviceptr, const char *, uint64_t))
{
    for (uint64_t row = 0; row < target_row_count(to); row++)
        for (uint64_t done = 0, piece; done < to.width; done += piece) {
            CUdeviceptr address = target_row(to, row) + done;
            struct referent place = referent_of(address);
            piece = min_u64(to.width - done, PIECE_BYTES - place.offset % PIECE_BYTES);
            piece = place.reach ? min_u64(piece, place.reach) : piece;
            visit(call, address, from.address ? (const char *)target_row(from, row) + done : NULL,
                  piece);
        }
}

/*
 * Among gigabytes of quantised weights, some word looks like an address by chance. In the next run
 * it is the same word and no longer does, whereas a true address is another word, or still does.
 */
static void digest_piece(struct call *call, CUdeviceptr address, const char *bytes, uint64_t length)
{
    uint64_t before = call->digest;
    struct findings found = digest_bytes(&call->digest, bytes, length, address);
    if (found.device_address && !call->literal)
        call->literal = before;
    if (call->literal)
        digest_literally(&call->literal, bytes, length, address);
    call->may_name_host |= found.host_address;
    if (found.host_address && call->uploaded_bytes <= CHANCE_BYTES_MIN)
        call_doubt(call, UPLOADS_HOST_ADDRESS);
}

static void upload_piece(struct call *call, CUdeviceptr address, const char *bytes, uint64_t length)
{
    if (call->kind && bytes)
        digest_piece(call, address, bytes, length);
    if (baseline_upload(address, bytes, length) != CONCORDIA_OK)
        replay_refuse(error_message());
}

/* The device would read these bytes only after a read-back that is queued has brought them. */
static void await_source(const struct call *call, const struct transfer *upload)
{
    if (call->is_exclusive)
        answers_await(upload->from.address, target_extent(upload->from));
}

void digest_source(struct call *call, const struct transfer *upload)
{
    await_source(call, upload);
    call->uploaded_bytes = target_bytes(upload->to);
    for_each_piece(call, upload->to, upload->from, digest_piece);
}

static void conclude_upload(struct call *call, bool succeeded)
{
    if (!succeeded)
        for_each_piece(call, call->uploaded, (struct target){0}, upload_piece);
}

static void describe_upload(struct call *call, const struct transfer *upload)
{
    await_source(call, upload);
    call->uploaded = upload->to;
    call->uploaded_bytes = target_bytes(upload->to);
    for_each_piece(call, upload->to, upload->from, upload_piece);
    call->conclude = conclude_upload;
}

struct answer answer_of(const struct transfer *read_back, bool stays)
{
    /* The program may use pageable memory as soon as the call returns. */
    bool can_be_copied_again =
        stays && read_back->host_end_is_pinned && target_row_count(read_back->to) == 1;
    return (struct answer){read_back->to, can_be_copied_again ? read_back->from.address : 0};
}

void copies_slices(struct call *call, CUstream stream, enum timing timing,
                   const CUDA_MEMCPY3D *copy)
{
    if (!copy || is_empty(copy) || !replay_follows_uploads() || call_is_captured(stream))
        return;
    struct transfer transfer = transfer_of(copy);
    if (call_begin(call, transfer.kind ? transfer.kind : CALL_DEVICE_WRITE)) {
        call->subject = call->digest = transfer.digest;
        call_doubt(call, transfer.doubt);
    }
    if (transfer.kind == CALL_UPLOAD) {
        call->stream = stream;
        describe_upload(call, &transfer);
    } else if (transfer.kind == CALL_READ_BACK) {
        call->stream = timing == ASYNCHRONOUS ? stream : NULL;
        call->own_answers[0] = answer_of(&transfer, true);
        call->answers = call->own_answers;
        call->answer_count = 1;
    }
}

void copies_rows(struct call *call, CUstream stream, enum timing timing, const CUDA_MEMCPY2D *copy)
{
    if (copy)
        copies_slices(call, stream, timing,
                      &(CUDA_MEMCPY3D){.srcMemoryType = copy->srcMemoryType,
                                       .srcHost = copy->srcHost,
                                       .srcDevice = copy->srcDevice,
                                       .srcXInBytes = copy->srcXInBytes,
                                       .srcY = copy->srcY,
                                       .srcPitch = copy->srcPitch,
                                       TARGET_DESTINATION_OF(copy),
                                       .Depth = 1});
}

void copies_run(struct call *call, CUstream stream, enum timing timing, CUmemorytype to_type,
                uint64_t to, CUmemorytype from_type, uint64_t from, size_t bytes)
{
    copies_slices(call, stream, timing,
                  &(CUDA_MEMCPY3D){.srcMemoryType = from_type,
                                   .srcHost = (const void *)from,
                                   .srcDevice = from,
                                   .dstMemoryType = to_type,
                                   .dstHost = (void *)to,
                                   .dstDevice = to,
                                   .WidthInBytes = bytes,
                                   .Height = 1,
                                   .Depth = 1});
}

void digest_fill(struct call *call, struct target target, uint64_t value, uint64_t element_bytes)
{
    DIGEST(&call->digest, target.width, target.rows, element_bytes);
    if (target_extent(target) > 0 &&
        locate(&target, CU_MEMORYTYPE_DEVICE, &call->digest) != PLACE_DEVICE)
        call_doubt(call, "a memset or a stream writes to host memory, or to memory that was not "
                         "seen being allocated");
    if (digest_bytes(&call->digest, &value, sizeof value, 0).host_address)
        call_doubt(call, "a stream writes the address of host memory, which kernels can then use");
}

void fills(struct call *call, CUstream stream, struct target target, uint64_t value,
           uint64_t element_bytes)
{
    if (!call_is_captured(stream) && call_begin(call, CALL_DEVICE_WRITE))
        digest_fill(call, target, value, element_bytes);
}
