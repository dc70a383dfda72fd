pcre2_dep = dependency('libpcre2-8', static: portable, required: false, disabler: true)

llm_deps = [concordia_dep, libcuda_dep, jansson_dep, pcre2_dep, xxhash_dep, dl_dep, m_dep]
llm_args = ['-DXXH_INLINE_ALL']

# All but main.c, so that tests can reach the parts.
llm_lib = static_library('llm',
  'allocation.c', 'cache.c', 'chat.c', 'checkpoint.c', 'compile.c', 'config.c', 'files.c', 'gpu.c',
  'json.c', 'meeting.c', 'messages.c', 'model.c', 'options.c', 'pipeline.c', 'report.c',
  'safetensors.c', 'scheduler.c', 'share.c', 'splitter.c', 'tokenizer.c', 'weights.c',
  embed.process('batch.h', 'kernels.cu'),
  c_args: [llm_args, '-DCUDA_ROOT="@0@"'.format(runtime_cuda_root)], dependencies: llm_deps)
llm_dep = declare_dependency(link_with: llm_lib, compile_args: llm_args, dependencies: llm_deps)

llm_exe = executable('concordia-llm', 'main.c', dependencies: llm_dep,
  link_depends: softgpu_nccl_lib, # which it opens on softgpu
  install: true, install_dir: private_dir, install_rpath: '$ORIGIN/..')
