command_sources = files('bench.c', 'compact.c', 'doctor.c', 'drill.c', 'dump.c', 'kernels.c', 'log.c', 'ls.c',
  'metrics.c', 'pause.c', 'pull.c', 'push.c', 'run.c', 'status.c', 'status_watch.c', 'verify.c')
