# LMDB is a baseline for `ckptctl bench`, which opens it at run time.
cc.has_header('lmdb.h', required: true)

subdir('commands')
subdir('common')
subdir('drill')
subdir('supervision')

ckptctl_exe = executable('ckptctl',
  'main.c', 'bench.c',
  'bench/baselines.c', 'bench/commits.c', 'bench/rig.c', 'bench/upkeep.c',
  'kernels/report.c', 'kernels/tally.c', 'kernels/verdict.c',
  'replication/crew.c', 'replication/lag.c', 'replication/replication.c',
  'servers/servers.c', 'servers/vllm.c',
  command_sources, ckptctl_common_sources, drill_sources, supervision_sources, scan_sources,
  dependencies: [runtime_dep, replica_dep, jansson_dep], install: true)
