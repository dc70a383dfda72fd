subdir('commands')
subdir('common')
subdir('drill')
subdir('supervision')

ckptctl_exe = executable('ckptctl',
  'main.c',
  'bench/catalogue.c', 'bench/report.c', 'bench/runner.c',
  'kernels/report.c', 'kernels/tally.c', 'kernels/verdict.c',
  'replication/crew.c', 'replication/lag.c', 'replication/replication.c',
  'servers/lookout.c', 'servers/servers.c', 'servers/vllm.c',
  command_sources, ckptctl_common_sources, drill_sources, supervision_sources, scan_sources,
  dependencies: [runtime_dep, replica_dep, figures_dep, jansson_dep], install: true)

subdir('help')
