supervision_sources = files('crash_loop.c', 'process.c', 'standby.c', 'succession.c',
  'watch.c')
