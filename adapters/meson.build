subdir('llama')

# All that is installed, and runs.
runtime_parts = [concordia_lib, preload_lib, softgpu_lib, ckptctl_exe, llama_adapter_lib,
  softgpu_nccl_lib] + bench_exes
if not is_disabler(llm_exe)
  runtime_parts += llm_exe
endif
subdir('python')
