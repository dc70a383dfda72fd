/*
 * Makes every kind of call that a journal holds, and prints a word for each step. The journals in
 * tests/releases are of this program, so its calls and its PTX must never change.
 */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define STEPS 8
#define WORDS 4
#define BYTES (WORDS * sizeof(unsigned))

/* out[i] = out[i] * pair.factor + in[i] + pair.word + step, with padding between the two. */
static const char ptx[] = ".version 8.0\n.target sm_75\n.address_size 64\n"
                          ".global .align 4 .u32 launches;\n"
                          ".visible .entry mix(.param .u64 out, .param .u64 in, .param .u32 step,\n"
                          "                    .param .align 4 .b8 pair[8])\n"
                          "{\n"
                          ".reg .u64 o, i, offset;\n.reg .u32 t, a, b, f, w;\n"
                          "ld.param.u64 o, [out];\nld.param.u64 i, [in];\n"
                          "ld.param.u8 f, [pair];\nld.param.u32 w, [pair+4];\n"
                          "mov.u32 t, %tid.x;\nmul.wide.u32 offset, t, 4;\n"
                          "add.u64 o, o, offset;\nadd.u64 i, i, offset;\n"
                          "ld.global.u32 a, [o];\nld.global.u32 b, [i];\n"
                          "mad.lo.u32 a, a, f, b;\nadd.u32 a, a, w;\n"
                          "ld.param.u32 w, [step];\nadd.u32 a, a, w;\n"
                          "st.global.u32 [o], a;\nred.global.add.u32 [launches], 1;\n"
                          "ret;\n"
                          "}\n";

static void check(CUresult result)
{
    if (result != CUDA_SUCCESS)
        exit(EXIT_FAILURE);
}

int main(void)
{
    CUcontext context;
    CUmodule module;
    CUfunction mix;
    CUstream stream;
    CUdeviceptr state, input, launches, scratch;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, 0));
    check(cuModuleLoadData(&module, ptx));
    check(cuModuleGetFunction(&mix, module, "mix"));
    check(cuModuleGetGlobal(&launches, NULL, module, "launches"));
    check(cuMemAlloc(&state, BYTES));
    check(cuMemAlloc(&input, BYTES));
    check(cuMemsetD32(state, 7, WORDS));

    struct {
        unsigned char factor;
        unsigned word;
    } pair = {31, 5};
    unsigned step = 0, words[WORDS] = {1, 2, 3, 4}, count;
    void *arguments[] = {&state, &input, &step, &pair};
    CUDA_KERNEL_NODE_PARAMS launch = {mix, 1, 1, 1, WORDS, 1, 1, .kernelParams = arguments};
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
    check(cuGraphCreate(&graph, 0));
    check(cuGraphAddKernelNode(&node, graph, NULL, 0, &launch));
    check(cuGraphInstantiateWithFlags(&executable, graph, 0));

    for (step = 1; step <= STEPS; step++) {
        check(cuMemAlloc(&scratch, BYTES));
        check(cuMemcpyHtoD(scratch, words, BYTES));
        check(cuMemcpyDtoD(input, scratch, BYTES));
        check(cuLaunchKernel(mix, 1, 1, 1, WORDS, 1, 1, 0, stream, arguments, NULL));
        check(cuGraphExecKernelNodeSetParams(executable, node, &launch));
        check(cuGraphLaunch(executable, stream));
        check(cuStreamSynchronize(stream));
        check(cuStreamQuery(stream));
        check(cuMemcpyDtoH(words, state, BYTES));
        check(cuMemFree(scratch));
        printf("%u\n", words[step % WORDS]);
    }
    check(cuMemcpyDtoH(&count, launches, sizeof count));
    printf("%u\n", count);
    check(cuDevicePrimaryCtxRelease(0));
}
