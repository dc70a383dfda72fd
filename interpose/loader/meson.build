interpose_sources += files('attachment.c', 'dynamic.c', 'imports.c', 'objects.c', 'strangers.c')
