supervision_sources = files('crash_loop.c', 'process.c', 'watch.c')
