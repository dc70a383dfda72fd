install_data('completion.bash', rename: 'ckptctl',
  install_dir: get_option('datadir') / 'bash-completion/completions')

# A cross build cannot run its own ckptctl, but one of the same version says the same.
described = ckptctl_exe
if meson.is_cross_build()
  described = find_program('ckptctl', native: true, version: '== ' + meson.project_version(),
    required: false, disabler: true)
endif
man_page = custom_target('man-page', output: 'ckptctl.1', capture: true,
  command: [find_program('generate.sh'), files('ckptctl.1.in'), described,
    files('../../../docs/operations.md')],
  install: true, install_dir: get_option('mandir') / 'man1', install_tag: 'man')
