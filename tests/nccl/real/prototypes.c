/* Holds our table and constants to NVIDIA's header. It only has to compile. */
#if __has_include(<nccl.h>) /* which a linter may lack */
#include <nccl.h>

#include "interpose/table/nccl_abi.h"

#define SINCE(version) (NCCL_VERSION_CODE >= (version))
#define CALL(name, rule, parameters, arguments)       \
    typedef ncclResult_t nccl_type_##name parameters; \
    SAME_TYPE(name);
#define SAME_TYPE(name)                                                                    \
    _Static_assert(__builtin_types_compatible_p(nccl_type_##name, __typeof__(nccl##name)), \
                   "nccl" #name " has other parameters")
#include "interpose/table/nccl.def"
SAME_TYPE(CommCount);
SAME_TYPE(CommUserRank);
SAME_TYPE(GetErrorString);

_Static_assert(NCCL_OK == ncclSuccess && NCCL_IN_PROGRESS == ncclInProgress, "results");
/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(NCCL_NO_COLOR == NCCL_SPLIT_NOCOLOR, "colours");
_Static_assert(NCCL_SHRINK_ABORTS == NCCL_SHRINK_ABORT, "flags");
_Static_assert(NCCL_ID_BYTES == sizeof(ncclUniqueId) && _Alignof(ncclUniqueId) == 1, "ids");
_Static_assert(__builtin_types_compatible_p(ncclResult_t, unsigned) &&
                   __builtin_types_compatible_p(ncclDataType_t, unsigned) &&
                   __builtin_types_compatible_p(ncclRedOp_t, unsigned),
               "enumerations");
#endif
