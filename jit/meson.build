jit_sources = files('cache.c', 'compile.c', 'handlers.c')
