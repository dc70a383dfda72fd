/* The opcodes of PTX 9.0, and the modifiers that matter to us. */
#include "base/util.h"
#include "interpose/ptx/instruction.h"

static const struct {
    unsigned meaning;
    const char *words;
} rows[] = {
    {OP_STORE, "st"},
    {OP_ATOMIC, "atom"},
    {OP_REDUCTION, "red discard"},
    {OP_COPY, "cp"},
    {OP_WMMA, "wmma"},
    {OP_TENSOR_MAP, "tensormap"},
    {OP_SURFACE, "sust sured suatom"},
    {OP_MULTIMEM, "multimem"},
    {OP_BRANCH, "bra brx"},
    {OP_CALL, "call"},
    {OP_BARRIER, "bar barrier"},
    {OP_ACTIVE_MASK, "activemask"},
    {OP_ACROSS_LANES, "shfl vote"},
    {OP_PIPELINED, "wgmma tcgen05"},
    {OP_SET_REGISTERS, "setmaxnreg"},
    {OP_LOAD, "ld"},
    /* With the right operands, ptxas sees through any of these to the product behind. */
    {OP_MOVE, "mov neg selp slct cvt and or xor not lop3 shl shr shf bfe bfi mad min max"},
    {OP_MULTIPLY, "mul"},
    {OP_ADD, "add sub"},

    /* Arithmetic and logic. */
    {OP_HARMLESS,
     "abs addc bfind bmsk brev clz cnot copysign cos div dp2a dp4a ex2 fma fns lg2 mad24 "
     "madc mul24 popc prmt rcp rem rsqrt sad set setp sin sqrt subc szext tanh testp"},
    {OP_HARMLESS,
     "vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 "
     "vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4"},
    /* Addresses, caches and reads. */
    {OP_HARMLESS, "applypriority createpolicy cvta getctarank isspacep istypep ldmatrix ldu mapa "
                  "prefetch prefetchu suld suq tex tld4 txq"},
    /* Writers of registers, the stack or shared memory alone. */
    {OP_HARMLESS,
     "alloca clusterlaunchcontrol elect match mbarrier mma movmatrix redux stackrestore "
     "stacksave stmatrix"},
    /* Control and ordering. */
    {OP_HARMLESS, "brkpt exit fence griddepcontrol membar nanosleep pmevent ret trap"},

    {MOD_FLOAT, ".f32 .f32x2 .f16x2 .bf16 .bf16x2"},
    {MOD_FLOAT | MOD_16_BITS, ".f16"},
    {MOD_FLOAT | MOD_64_BITS, ".f64"},
    {MOD_ROUNDED, ".rn .rz .rm .rp .rna .rs .rni .rzi .rmi .rpi"},
    {MOD_APPROXIMATE, ".approx .full"},
    {MOD_VOLATILE, ".volatile"},
    {MOD_SYNC, ".sync"},
    {MOD_WAITS, ".red .wait"},
    {MOD_WARP, ".warp"},
    {MOD_BULK, ".bulk"},
    {MOD_TENSOR, ".tensor"},
    {MOD_READS, ".load .mma .ld_reduce .prefetch .commit_group .wait_group .wait_all .mbarrier"},
    {MOD_COLUMNS, ".col"},
    {MOD_GLOBAL, ".global"},
    {MOD_SHARED, ".shared .shared::cta .shared::cluster"},
    {MOD_LOCAL, ".local"},
    {MOD_PARAMETER, ".param .param::entry .param::func"},
};

void vocabulary_fill(struct vocabulary *vocabulary, struct lexer *lexer)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (const char *at = rows[i].words; *at; at += *at == ' ') {
            struct excerpt word = excerpt_between(at, strchrnul(at, ' '));
            names_enter(&vocabulary->words, lexer, 0, word);
            (void)LIST_ADD(lexer, vocabulary->meanings, rows[i].meaning);
            at += word.length;
        }
    }
}

unsigned meaning_of(const struct vocabulary *vocabulary, struct excerpt word)
{
    uint32_t number = names_find(&vocabulary->words, 0, word);
    return number == NONE ? 0 : vocabulary->meanings.items[number];
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    names_free(&vocabulary->words);
    free(vocabulary->meanings.items);
}
