# What the benchmarks and the probes share. Of the runtime it takes the compiler alone: the rest
# must be the shared library's, which is the copy that the preload library parks.
rig_deps = [base_dep, libcuda_dep]
rig_lib = static_library('rig',
  'rig/figures.c', 'rig/gemm.c', 'rig/gpu.c', 'rig/program.c', embed.process('rig/rig.cuh'),
  objects: runtime_lib.extract_objects(jit_sources),
  dependencies: rig_deps)
rig_dep = declare_dependency(link_with: rig_lib, dependencies: rig_deps)

bench_exe = executable('concordia-bench',
  'main.c', 'commit.c', 'decode.c', 'gemm.c', 'kv.c', 'launch.c', 'replay.c', 'restore.c',
  'supervised.c', 'takeover.c', 'tasks.c', 'traced.c',
  embed.process('bench.cu', 'increment.cu'),
  c_args: ['-DCKPTCTL_PROGRAM="@0@"'.format(ckptctl_exe.full_path()),
           '-DENGINE_PROGRAM="@0@/examples/llm/concordia-llm"'.format(meson.project_build_root())],
  dependencies: [rig_dep, concordia_dep, store_dep, jansson_dep])
