foreach name, script : {'tree': '../../tools/check-layers.sh', 'violations': 'violations.sh'}
  test(name, find_program(script), workdir: meson.project_source_root(), suite: 'layers',
    timeout: 300)
endforeach
