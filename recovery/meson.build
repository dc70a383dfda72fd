recovery_sources = files('loader.c', 'restore.c')
