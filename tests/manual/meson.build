foreach name, script : {'links': '../../tools/check-links.sh', 'broken-links': 'broken-links.sh'}
  test(name, find_program(script), workdir: meson.project_source_root(), suite: 'manual',
    timeout: 300)
endforeach
