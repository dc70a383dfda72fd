supervision_sources = files('crash_loop.c', 'process.c', 'restarts.c', 'standby.c', 'succession.c',
  'watch.c')
