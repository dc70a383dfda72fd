interpose_sources += files('effects.c', 'execs.c', 'graphs.c', 'walk.c')
