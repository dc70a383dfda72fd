supervision_sources = files('crash_loop.c', 'restarts.c', 'standby.c', 'succession.c',
  'watch.c')
