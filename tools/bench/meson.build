# What ckptctl, the benchmarks and the probes share.
figures_dep = declare_dependency(dependencies: [base_dep, m_dep],
  link_with: static_library('figures', 'figures/machine.c', 'figures/row.c', 'figures/samples.c',
    dependencies: base_dep))

# Of the runtime the rig takes the compiler alone: the rest must be the shared library's, which is
# the copy that the preload library parks.
rig_lib = static_library('rig',
  'rig/gemm.c', 'rig/gpu.c', 'rig/program.c', 'rig/report.c', embed.process('rig/rig.cuh'),
  objects: runtime_lib.extract_objects(jit_sources),
  dependencies: figures_dep)
rig_dep = declare_dependency(link_with: rig_lib, dependencies: [figures_dep, libcuda_dep])

# LMDB is a baseline, opened at run time.
cc.has_header('lmdb.h', required: true)

# `ckptctl bench` runs each part as a process of one of these. The second needs no driver.
bench_exes = [
  executable('concordia-bench-device',
    'device/commit.c', 'device/decode.c', 'device/delta.c', 'device/engine.c', 'device/gemm.c',
    'device/growth.c', 'device/kv.c', 'device/launch.c', 'device/main.c', 'device/replay.c',
    'device/restore.c', 'device/supervised.c', 'device/swap.c', 'device/takeover.c',
    'device/tasks.c', embed.process('device/bench.cu', 'device/increment.cu', 'device/stamp.cu'),
    dependencies: [rig_dep, concordia_dep, store_dep, jansson_dep],
    install: true, install_dir: private_dir, install_rpath: '$ORIGIN/..'),
  executable('concordia-bench-store',
    'store/baselines.c', 'store/commits.c', 'store/main.c', 'store/upkeep.c',
    objects: rig_lib.extract_objects('rig/program.c', 'rig/report.c'),
    dependencies: [figures_dep, runtime_dep], install: true, install_dir: private_dir),
]
