interpose_sources += files('bindings.c', 'contexts.c', 'mode.c', 'pause.c', 'streams.c',
  'trace.c', 'turnstile.c')
