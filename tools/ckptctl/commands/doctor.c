/* ckptctl doctor: what this machine offers Concordia, and how to mend what it lacks. */
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/driver.h"
#include "base/nvrtc_api.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/util.h"
#include "interpose/image/libraries.h"
#include "store/inspect.h"
#include "store/medium/uring.h"
#include "store/replica/http.h"
#include "tools/ckptctl/common/command.h"
#include "tools/ckptctl/common/device.h"
#include "tools/ckptctl/common/output.h"
#include "tools/ckptctl/common/parts.h"
#include "tools/ckptctl/common/process.h"

#define TRIAL_BYTES (16 * MIB) /* above the usual locked-memory limit, so as to test that too */
#define REINSTALL "Build or install Concordia again, and keep its files together."

enum result {
    RESULT_OK,
    RESULT_WARNING, /* Concordia works, but less well */
    RESULT_FAILED,
    RESULT_SKIPPED
};

static const char *const result_names[] = {"ok", "warning", "failed", "skipped"};

struct finding {
    enum result result;
    char detail[ERROR_MESSAGE_MAX];
    const char *remedy;
};

static struct {
    bool softgpu, json;
} options;

/* What earlier checks found, for later ones. */
static int device_count;
static bool registration_works;

PRINTF_LIKE(3, 4)
static struct finding found(enum result result, const char *remedy, const char *format, ...)
{
    struct finding finding = {.result = result, .remedy = remedy};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.detail, sizeof finding.detail, format, arguments);
    va_end(arguments);
    return finding;
}

static struct finding check_settings(void)
{
    struct settings settings;
    if (settings_read(&settings))
        return found(RESULT_FAILED, "Correct that variable, or unset it.", "%s", error_message());
    return found(RESULT_OK, NULL, "no CONCORDIA_* variable has a bad value");
}

static struct finding check_driver(void)
{
    int count, version;
    if (device_start_driver(options.softgpu, &count) ||
        driver_check(cu.DriverGetVersion(&version), "read the driver's version"))
        return found(RESULT_FAILED,
                     options.softgpu ? REINSTALL
                                     : "Install NVIDIA's driver, 525 or later (Docker also needs "
                                       "--gpus all). With no GPU, pass --softgpu.",
                     "%s", error_message());
    device_count = count;
    return found(RESULT_OK, NULL, "CUDA %d.%d", version / 1000, version % 1000 / 10);
}

static struct finding check_devices(void)
{
    if (!device_count)
        return found(RESULT_SKIPPED, NULL, "needs a driver");
    struct finding finding = {.result = RESULT_OK};
    for (int i = 0; i < device_count; i++) {
        struct device_info device;
        if (device_describe(i, &device))
            return found(RESULT_FAILED, "See what nvidia-smi says of it.", "%s", error_message());
        size_t used = strlen(finding.detail);
        snprintf(finding.detail + used, sizeof finding.detail - used, "%s%s, sm_%d%d%s",
                 i ? "; " : "", device.name, device.major, device.minor,
                 device.emulated ? ", emulated on the CPU" : "");
    }
    return finding;
}

static struct finding check_nvrtc(void)
{
    if (nvrtc_load())
        return found(RESULT_FAILED,
                     "Install the CUDA toolkit or NVIDIA's nvidia-cuda-nvrtc wheel, no newer than "
                     "the driver, and set CONCORDIA_NVRTC to its libnvrtc.so.",
                     "%s", error_message());
    return found(RESULT_OK, NULL, "%d.%d, %s", nvrtc.major, nvrtc.minor, nvrtc.path);
}

static struct finding check_room(void)
{
    static const char enlarge[] =
        "Remove old stores, or enlarge it: mount -o remount,size=8G " STORE_DEFAULT_ROOT
        " (Docker: --shm-size 8g).";
    struct statvfs info;
    if (access(STORE_DEFAULT_ROOT, W_OK) != 0 || statvfs(STORE_DEFAULT_ROOT, &info) != 0) {
        error_set_errno("cannot write in " STORE_DEFAULT_ROOT);
        return found(RESULT_FAILED, "Mount a tmpfs there, or name a store on another with --store.",
                     "%s", error_message());
    }
    uint64_t room = (uint64_t)info.f_bavail * info.f_frsize;
    if (room / 2 < STORE_MIN_CAPACITY)
        return found(RESULT_FAILED, enlarge, "only %s is free in " STORE_DEFAULT_ROOT,
                     size_text(room).text);
    if (room / 2 < STORE_DEFAULT_CAPACITY)
        return found(RESULT_WARNING, enlarge,
                     "%s is free in " STORE_DEFAULT_ROOT ", so a default store gets only %s",
                     size_text(room).text, size_text(room / 2).text);
    return found(RESULT_OK, NULL, "%s free in " STORE_DEFAULT_ROOT, size_text(room).text);
}

static int register_with_device(void *mapping)
{
    CUdevice device;
    CUcontext context;
    CUresult result = cu.DeviceGet(&device, 0);
    if (!result)
        result = cu.DevicePrimaryCtxRetain(&context, device);
    if (result)
        return driver_check(result, "create a CUDA context");
    result = cu.CtxPushCurrent(context);
    if (!result) {
        result = cu.MemHostRegister(mapping, TRIAL_BYTES,
                                    CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE);
        if (!result)
            cu.MemHostUnregister(mapping);
        cu.CtxPopCurrent(&context);
    }
    cu.DevicePrimaryCtxRelease(device);
    return driver_check(result, "register a mapping of " STORE_DEFAULT_ROOT);
}

static struct finding check_registration(void)
{
    if (!device_count)
        return found(RESULT_SKIPPED, NULL, "needs a driver");
    char path[] = STORE_DEFAULT_ROOT "/concordia-doctor-XXXXXX";
    void *mapping = MAP_FAILED;
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        if (unlink(path) == 0 && posix_fallocate(fd, 0, TRIAL_BYTES) == 0)
            mapping = mmap(NULL, TRIAL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
    }
    if (mapping == MAP_FAILED)
        return found(RESULT_SKIPPED, NULL, "needs %s in " STORE_DEFAULT_ROOT,
                     size_text(TRIAL_BYTES).text);
    registration_works = register_with_device(mapping) == CONCORDIA_OK;
    munmap(mapping, TRIAL_BYTES);
    if (!registration_works)
        return found(RESULT_WARNING,
                     "The CPU will copy into the log instead. Check that the GPU is free, that "
                     "the folder is a tmpfs, and that no sandbox forbids pinning.",
                     "%s", error_message());
    return found(RESULT_OK, NULL, "the device can write straight into a store in %s",
                 STORE_DEFAULT_ROOT);
}

static struct finding check_locked_memory(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY)
        return found(RESULT_OK, NULL, "unlimited");
    struct size_text size = size_text(limit.rlim_cur);
    if (limit.rlim_cur >= STORE_DEFAULT_CAPACITY)
        return found(RESULT_OK, NULL, "limited to %s", size.text);
    if (registration_works && limit.rlim_cur < TRIAL_BYTES)
        return found(RESULT_OK, NULL, "limited to %s, which this driver does not heed", size.text);
    return found(RESULT_WARNING,
                 "If a store cannot be registered: ulimit -l unlimited (Docker: --ulimit "
                 "memlock=-1; systemd: LimitMEMLOCK=infinity).",
                 "limited to %s", size.text);
}

static struct finding check_preload(void)
{
    char path[PATH_MAX], adapter[PATH_MAX];
    if (part_find(PART_PRELOAD, path))
        return found(RESULT_FAILED, REINSTALL, "%s", error_message());
    if (part_find(PART_LLAMA_ADAPTER, adapter))
        return found(RESULT_WARNING, REINSTALL, "%s", error_message());
    return found(RESULT_OK, NULL, "%s", path);
}

static struct finding check_readers(void)
{
    if (libelf_load() || liblz4_load() || libzstd_load())
        return found(
            RESULT_WARNING,
            "Code that cannot be read is opaque: apt-get install libelf1 liblz4-1 libzstd1.", "%s",
            error_message());
    return found(RESULT_OK, NULL, "libelf, liblz4 and libzstd, for cubins and packed fatbins");
}

static struct finding check_replicas(void)
{
    if (http_check())
        return found(RESULT_WARNING, "Stores cannot be pushed or pulled: apt-get install libcurl4.",
                     "%s", error_message());
    return found(RESULT_OK, NULL, "libcurl, for replicas");
}

static struct finding check_disks(void)
{
    static char buffer[1];
    if (uring_prepare())
        return found(RESULT_WARNING,
                     "A store on a disk is written by pwrite: apt-get install liburing2.", "%s",
                     error_message());
    struct uring *uring = uring_open(1, buffer, sizeof buffer);
    if (!uring)
        return found(RESULT_WARNING, "A store on a disk is written by pwrite, which is as safe.",
                     "io_uring is not allowed here");
    uring_close(uring);
    return found(RESULT_OK, NULL, "io_uring, for a store on a disk");
}

/* Found is not enough: a compiler can lack the C library's headers. */
static bool compiler_works(void)
{
    char *argv[] = {"cc", "-fsyntax-only", "-include", "math.h", "-x", "c", "/dev/null", NULL};
    int null = open("/dev/null", O_RDWR | O_CLOEXEC), status = -1;
    struct process compiler;
    if (process_start(&compiler, argv, (int[]){null, null, null}) == CONCORDIA_OK)
        waitpid(compiler.id, &status, 0);
    close(null);
    return status == 0;
}

static struct finding check_softgpu(void)
{
    enum result if_missing = options.softgpu ? RESULT_FAILED : RESULT_WARNING;
    char path[PATH_MAX];
    if (part_find(PART_SOFTGPU, path))
        return found(if_missing, REINSTALL, "%s", error_message());
    if (!compiler_works())
        return found(if_missing, "Install one: apt-get install gcc libc6-dev.",
                     "it needs a working C compiler, cc, on the PATH");
    return found(RESULT_OK, NULL, "%s", path);
}

static const struct {
    const char *name;
    struct finding (*run)(void);
} checks[] = {
    {"settings", check_settings},
    {"driver", check_driver},
    {"devices", check_devices},
    {"nvrtc", check_nvrtc},
    {"room", check_room},
    {"registration", check_registration},
    {"locked_memory", check_locked_memory},
    {"preload", check_preload},
    {"readers", check_readers},
    {"io_uring", check_disks},
    {"libcurl", check_replicas},
    {"softgpu", check_softgpu},
};

static void print_finding(const char *name, const struct finding *finding)
{
    print_field(name, "%-9s%s", result_names[finding->result], finding->detail);
    if (finding->remedy)
        print_field("", "%-9s%s", "", finding->remedy);
    fflush(stdout);
}

static int examine_machine(char **operands)
{
    (void)operands;
    json_t *findings = json_object();
    uint64_t failures = 0;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        struct finding finding = checks[i].run();
        failures += finding.result == RESULT_FAILED;
        if (!options.json)
            print_finding(checks[i].name, &finding);
        json_object_set_new(findings, checks[i].name,
                            json_pack("{ss so so}", "result", result_names[finding.result],
                                      "detail", json_text(finding.detail), "remedy",
                                      json_text(finding.remedy)));
    }
    int status = CONCORDIA_OK;
    if (options.json)
        status = print_json(json_pack("{sb sO}", "ready", !failures, "checks", findings));
    else if (failures)
        printf("\nNot ready: %s failed.\n", count_text(failures, "check").text);
    else
        puts("\nReady.");
    json_decref(findings);
    return status ? exit_code(status) : failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check this machine, and say how to mend what it lacks",
    .description =
        "Checks the driver, the GPUs, NVRTC, room for stores and Concordia's own files. Exits\n"
        "with 1 if a check failed; a warning means that Concordia works, but less well.",
    .options =
        (const struct command_option[]){
            {"softgpu", &switch_type, &options.softgpu, "check softgpu in place of the driver"},
            JSON_OPTION(&options.json),
            {0},
        },
    .operands = OPERANDS_NONE,
    .run = examine_machine,
};
