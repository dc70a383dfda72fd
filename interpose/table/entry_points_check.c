/* Holds each row of the table to CUDA's own typedef and prototype, where the headers have them. */

/* Declares the older and per-thread ABIs too, each under the name of its symbol. */
#define __CUDA_API_VERSION_INTERNAL
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <cudaTypedefs.h>

#define SINCE(version) (CUDA_VERSION >= (version))
#define ROW(name, suffix, version, stream, plan, effect, parameters, arguments)        \
    typedef CUresult row_##name##suffix##stream parameters;                            \
    _Static_assert(__builtin_types_compatible_p(row_##name##suffix##stream *,          \
                                                PFN_cu##name##_v##version##stream),    \
                   "cu" #name " has other parameters at version " #version);           \
    _Static_assert(__builtin_types_compatible_p(row_##name##suffix##stream,            \
                                                __typeof__(cu##name##suffix##stream)), \
                   "cu" #name #suffix #stream " has other parameters");
#include "interpose/table/entry_points.def"
