interpose_sources += files('kernels.c')
