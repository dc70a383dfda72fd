interpose_sources += files('automatic.c', 'mirror.c', 'slots.c')
