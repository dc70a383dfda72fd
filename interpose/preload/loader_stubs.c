/*
 * dlsym and dlopen themselves. glibc takes the meaning of RTLD_NEXT, RTLD_DEFAULT and a library's
 * name from the return address, so a call must reach it by a jump, with the caller's frame on top.
 * C cannot promise that. A stub gives its judge both arguments and the return address, then jumps
 * or returns.
 */
#if defined(__x86_64__)
#define BODY(judge)                \
    "    endbr64\n"                \
    "    mov (%rsp), %rdx\n"       \
    "    sub $24, %rsp\n"          \
    "    .cfi_def_cfa_offset 32\n" \
    "    mov %rdi, (%rsp)\n"       \
    "    mov %rsi, 8(%rsp)\n"      \
    "    call " judge "\n"         \
    "    mov (%rsp), %rdi\n"       \
    "    mov 8(%rsp), %rsi\n"      \
    "    add $24, %rsp\n"          \
    "    .cfi_def_cfa_offset 8\n"  \
    "    test %rax, %rax\n"        \
    "    jz 1f\n"                  \
    "    jmp *%rax\n"              \
    "1:  mov %rdx, %rax\n"         \
    "    ret\n"
#elif defined(__aarch64__)
/* Hint 34 is `bti c`, which also admits a branch through x16. */
#define BODY(judge)                  \
    "    hint 34\n"                  \
    "    stp x29, x30, [sp, -32]!\n" \
    "    .cfi_def_cfa_offset 32\n"   \
    "    .cfi_offset x29, -32\n"     \
    "    .cfi_offset x30, -24\n"     \
    "    mov x29, sp\n"              \
    "    stp x0, x1, [sp, 16]\n"     \
    "    mov x2, x30\n"              \
    "    bl " judge "\n"             \
    "    mov x16, x0\n"              \
    "    mov x17, x1\n"              \
    "    ldp x0, x1, [sp, 16]\n"     \
    "    ldp x29, x30, [sp], 32\n"   \
    "    .cfi_restore x29\n"         \
    "    .cfi_restore x30\n"         \
    "    .cfi_def_cfa_offset 0\n"    \
    "    cbz x16, 1f\n"              \
    "    br x16\n"                   \
    "1:  mov x0, x17\n"              \
    "    ret\n"
#endif

/* clang-format off */
#define STUB(name)                          \
    __asm__(".pushsection .text\n"          \
            ".p2align 4\n"                  \
            ".globl " name "\n"             \
            ".type " name ", %function\n"   \
            name ":\n"                      \
            ".cfi_startproc\n"              \
            BODY(name "_judge")             \
            ".cfi_endproc\n"                \
            ".size " name ", . - " name "\n" \
            ".popsection\n")
/* clang-format on */

STUB("dlsym");
STUB("dlopen");
