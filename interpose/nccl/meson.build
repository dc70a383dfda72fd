interpose_sources += files(
  'communicators.c', 'lives.c', 'marks.c', 'operations.c', 'rebinding.c', 'stores.c',
  'watchdog.c', 'wrappers.c')
