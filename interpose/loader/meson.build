loader_sources = files('attachment.c', 'dynamic.c', 'imports.c', 'keeping.c', 'objects.c',
  'strangers.c')
interpose_sources += loader_sources
