/* NVRTC 12 or 13, opened on first use. */
#ifndef BASE_NVRTC_API_H
#define BASE_NVRTC_API_H

#include <nvrtc.h>

#define NVRTC_ENTRY_POINTS(X) \
    X(Version)                \
    X(GetErrorString)         \
    X(GetNumSupportedArchs)   \
    X(GetSupportedArchs)      \
    X(CreateProgram)          \
    X(DestroyProgram)         \
    X(CompileProgram)         \
    X(GetProgramLogSize)      \
    X(GetProgramLog)          \
    X(GetPTXSize)             \
    X(GetPTX)                 \
    X(GetCUBINSize)           \
    X(GetCUBIN)

struct nvrtc_api {
#define X(name) __typeof__(nvrtc##name) *(name);
    NVRTC_ENTRY_POINTS(X)
#undef X
    int major, minor;
    const char *path;
};

/* Valid once nvrtc_load has succeeded. */
extern struct nvrtc_api nvrtc;

/* Tries CONCORDIA_NVRTC if it is set; else the loader's path, then the usual toolkit folders. */
int nvrtc_load(void);

#endif
