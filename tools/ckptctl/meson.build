# Installed, ckptctl finds its parts by paths relative to itself, so that the prefix can be moved.
ckptctl_config = configuration_data()
foreach name, folder : {'BINDIR_TO_LIBDIR': get_option('libdir'), 'BINDIR_TO_PRIVATE_DIR': private_dir}
  ckptctl_config.set_quoted(name, run_command('realpath', '--canonicalize-missing', '--no-symlinks',
    '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / folder,
    check: true).stdout().strip())
endforeach
ckptctl_config.set10('SANITIZED_BUILD', get_option('b_sanitize').contains('address'))
configure_file(output: 'config.h', configuration: ckptctl_config)

# LMDB is a baseline for `ckptctl bench`, which opens it at run time.
cc.has_header('lmdb.h', required: true)

subdir('drill')
subdir('supervision')

ckptctl_exe = executable('ckptctl',
  'main.c', 'command.c', 'output.c', 'parts.c', 'environment.c', 'device.c',
  'progress.c', 'stores.c', 'npy.c', 'servers.c', 'vllm.c',
  'run.c', 'drill.c', 'status.c', 'status_watch.c', 'ls.c', 'log.c', 'verify.c', 'dump.c',
  'compact.c', 'metrics.c', 'pause.c', 'kernels.c', 'doctor.c', 'bench.c',
  'push.c', 'pull.c', 'replica_crew.c', 'replica_lag.c', 'replication.c',
  'bench/baselines.c', 'bench/commits.c', 'bench/rig.c', 'bench/upkeep.c',
  'kernels/report.c', 'kernels/tally.c', 'kernels/verdict.c',
  drill_sources, supervision_sources, scan_sources,
  dependencies: [runtime_dep, replica_dep, jansson_dep], install: true)
