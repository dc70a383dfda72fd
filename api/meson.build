api_sources = files('handle.c', 'objects.c', 'operators.c', 'regions.c', 'stores.c')
