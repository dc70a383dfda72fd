#include "tools/softgpu/driver/program.h"

#include "tools/softgpu/driver/limits.h"
#include "tools/softgpu/machine/compiler.h"
#include "tools/softgpu/machine/settings.h"

static CUresult parse(const char *text, struct ptx_module **ptx)
{
    int status = ptx_parse(text, ptx);

    if (status == CONCORDIA_OK && (*ptx)->target > COMPUTE_CAPABILITY) {
        status = fail(CONCORDIA_INVALID, "its target is sm_%u, and the device is sm_%u",
                      (*ptx)->target, COMPUTE_CAPABILITY);
        ptx_module_free(*ptx);
    }
    if (status)
        complain("cannot load PTX: %s", error_message());
    return status ? CUDA_ERROR_INVALID_PTX : CUDA_SUCCESS;
}

CUresult program_create(struct image image, struct program **created)
{
    char *text = NULL;
    struct ptx_module *ptx;
    CUresult result = image_text(image, &text);

    if (result || (result = parse(text, &ptx))) {
        free(text);
        return result;
    }

    struct program *program = allocate(sizeof *program);
    program->text = text;
    program->ptx = ptx;
    outline_read(text, &program->outline);
    program->kernels = allocate((ptx->function_count + 1) * sizeof *program->kernels);
    for (const struct ptx_function *function = ptx->functions; function; function = function->next)
        if (function->is_kernel && function->defined)
            program->kernels[program->kernel_count++] =
                (struct kernel_code){.program = program, .ptx = function};
    return GIVE(created, program);
}

void program_free(struct program *program)
{
    for (unsigned i = 0; i < program->kernel_count; i++)
        free(program->kernels[i].translation.source);
    free(program->kernels);
    arena_free(&program->outline.arena);
    ptx_module_free(program->ptx);
    free(program->text);
    free(program);
}

CUresult program_load(struct image image, const struct jit_options *options,
                      struct program **program)
{
    if (injection_due(INJECT_LOAD)) {
        error_set("SOFTGPU_FAULT fails this load");
        return jit_report(options, CUDA_ERROR_INVALID_PTX);
    }

    CUresult result = program_create(image, program);
    if (result == CUDA_SUCCESS)
        (*program)->max_registers = options->max_registers;
    return jit_report(options, result);
}

struct kernel_code *program_kernel(const struct program *program, const char *name)
{
    for (unsigned i = 0; i < program->kernel_count; i++)
        if (strcmp(program->kernels[i].ptx->name, name) == 0)
            return &program->kernels[i];
    return NULL;
}

size_t program_constant_bytes(const struct program *program)
{
    size_t bytes = 0;

    for (const struct symbol *symbol = program->outline.symbols; symbol; symbol = symbol->next)
        if (symbol->is_constant && symbol->defined)
            bytes += ptx_find_variable(&program->ptx->scope, symbol->name, NULL)->bytes;
    return bytes;
}

static CUresult refuse(const struct kernel_code *code, CUresult error)
{
    complain("cannot load the kernel %s: %s", code->ptx->name, error_message());
    return error;
}

CUresult code_translate(struct kernel_code *code)
{
    if (code->translated)
        return CUDA_SUCCESS;
    if (code->ptx->parameter_bytes > PARAMETER_BYTES_MAX) {
        error_set("its parameters are too large");
        return refuse(code, CUDA_ERROR_INVALID_PTX);
    }
    if (ptx_translate(code->program->ptx, code->ptx, &code->translation) != CONCORDIA_OK)
        return refuse(code, CUDA_ERROR_INVALID_PTX);
    code_count_registers(code);
    code->translated = true;
    return CUDA_SUCCESS;
}

CUresult code_compile(struct kernel_code *code)
{
    CUresult result = code_translate(code);

    if (result || code->entry)
        return result;
    if (code_load(code->translation.source, &code->entry) != CONCORDIA_OK) {
        code->entry = NULL;
        return refuse(code, CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
    }
    free(code->translation.source);
    code->translation.source = NULL;
    return CUDA_SUCCESS;
}
