/*
 * The doors themselves. A stranger's parameters are unknown, so a door keeps every register that
 * can carry an argument, asks door_enter where to go, and jumps there with the caller's frame on
 * top.
 */
#include "interpose/preload/preload.h"

#if defined(__x86_64__)
#define DOOR                 \
    "    endbr64\n"          \
    "    lea (%rip), %r11\n" \
    "    jmp pass_the_door\n"
#define PASSAGE                            \
    "    sub $184, %rsp\n"                 \
    "    .cfi_def_cfa_offset 192\n"        \
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" \
    "    movups %xmm\\n, 16 * \\n(%rsp)\n" \
    "    .endr\n"                          \
    "    mov %rdi, 128(%rsp)\n"            \
    "    mov %rsi, 136(%rsp)\n"            \
    "    mov %rdx, 144(%rsp)\n"            \
    "    mov %rcx, 152(%rsp)\n"            \
    "    mov %r8, 160(%rsp)\n"             \
    "    mov %r9, 168(%rsp)\n"             \
    "    mov %rax, 176(%rsp)\n"            \
    "    mov %r11, %rdi\n"                 \
    "    call door_enter\n"                \
    "    mov %rax, %r11\n"                 \
    "    .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" \
    "    movups 16 * \\n(%rsp), %xmm\\n\n" \
    "    .endr\n"                          \
    "    mov 128(%rsp), %rdi\n"            \
    "    mov 136(%rsp), %rsi\n"            \
    "    mov 144(%rsp), %rdx\n"            \
    "    mov 152(%rsp), %rcx\n"            \
    "    mov 160(%rsp), %r8\n"             \
    "    mov 168(%rsp), %r9\n"             \
    "    mov 176(%rsp), %rax\n"            \
    "    add $184, %rsp\n"                 \
    "    .cfi_def_cfa_offset 8\n"          \
    "    jmp *%r11\n"
#elif defined(__aarch64__)
/* Hint 34 is `bti c`. It admits a branch through x16, so the target needs no other landing pad. */
#define DOOR           \
    "    hint 34\n"    \
    "    adr x17, .\n" \
    "    b pass_the_door\n"
#define PASSAGE                       \
    "    stp x29, x30, [sp, -224]!\n" \
    "    .cfi_def_cfa_offset 224\n"   \
    "    .cfi_offset x29, -224\n"     \
    "    .cfi_offset x30, -216\n"     \
    "    mov x29, sp\n"               \
    "    stp x0, x1, [sp, 16]\n"      \
    "    stp x2, x3, [sp, 32]\n"      \
    "    stp x4, x5, [sp, 48]\n"      \
    "    stp x6, x7, [sp, 64]\n"      \
    "    str x8, [sp, 80]\n"          \
    "    stp q0, q1, [sp, 96]\n"      \
    "    stp q2, q3, [sp, 128]\n"     \
    "    stp q4, q5, [sp, 160]\n"     \
    "    stp q6, q7, [sp, 192]\n"     \
    "    mov x0, x17\n"               \
    "    bl door_enter\n"             \
    "    mov x16, x0\n"               \
    "    ldp x0, x1, [sp, 16]\n"      \
    "    ldp x2, x3, [sp, 32]\n"      \
    "    ldp x4, x5, [sp, 48]\n"      \
    "    ldp x6, x7, [sp, 64]\n"      \
    "    ldr x8, [sp, 80]\n"          \
    "    ldp q0, q1, [sp, 96]\n"      \
    "    ldp q2, q3, [sp, 128]\n"     \
    "    ldp q4, q5, [sp, 160]\n"     \
    "    ldp q6, q7, [sp, 192]\n"     \
    "    ldp x29, x30, [sp], 224\n"   \
    "    .cfi_restore x29\n"          \
    "    .cfi_restore x30\n"          \
    "    .cfi_def_cfa_offset 0\n"     \
    "    br x16\n"
#endif

#define QUOTE(text) #text
#define TEXT(macro) QUOTE(macro)

/*
 * An exported door has a hidden version, the first in preload.map. The loader binds a program's
 * unversioned references to such a symbol, but dlsym ignores it: so no program is led to believe in
 * a driver, or in a newer one, by finding our export.
 */
/* clang-format off */
__asm__(".macro make_doors count\n"
        "    .rept \\count\n"
        DOOR
        "    .balign " TEXT(DOOR_BYTES) "\n"
        "    .endr\n"
        ".endm\n"

        ".macro make_row symbol\n"
        "    make_doors " TEXT(SPARE_DOORS) "\n"
        "    .globl exported_\\symbol\n"
        "    .type exported_\\symbol, %function\n"
        "    .symver exported_\\symbol, \\symbol\\()@CONCORDIA_DRIVER\n"
        "exported_\\symbol:\n"
        "    make_doors 1\n"
        "    .size exported_\\symbol, " TEXT(DOOR_BYTES) "\n"
        ".endm\n"

        ".pushsection .text\n"
        ".balign " TEXT(DOOR_BYTES) "\n"
        ".globl doors\n"
        ".hidden doors\n"
        "doors:\n"
        ".cfi_startproc\n"
#define ROW(name, suffix, version, stream, ...) "make_row cu" #name #suffix #stream "\n"
#include "interpose/table/entry_points.def"
        "make_doors " TEXT(STRANGER_DOORS) "\n"
#define CALL(...) "make_doors " TEXT(SPARE_DOORS) "\n"
#include "interpose/table/nccl.def"
        ".type pass_the_door, %function\n"
        "pass_the_door:\n"
        PASSAGE
        ".cfi_endproc\n"
        ".size pass_the_door, . - pass_the_door\n"
        ".popsection\n");
/* clang-format on */
