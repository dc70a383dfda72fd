# Installed, ckptctl finds its parts by paths relative to itself, so that the prefix can be moved.
ckptctl_config = configuration_data()
foreach name, folder : {'BINDIR_TO_LIBDIR': get_option('libdir'), 'BINDIR_TO_PRIVATE_DIR': private_dir}
  ckptctl_config.set_quoted(name, run_command('realpath', '--canonicalize-missing', '--no-symlinks',
    '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / folder,
    check: true).stdout().strip())
endforeach
ckptctl_config.set10('SANITIZED_BUILD', get_option('b_sanitize').contains('address'))
configure_file(output: 'config.h', configuration: ckptctl_config)

ckptctl_common_sources = files('command.c', 'device.c', 'environment.c', 'npy.c', 'output.c',
  'parts.c', 'process.c', 'procfs.c', 'progress.c', 'stores.c')
