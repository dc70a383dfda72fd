test('transformers', pytest, args: [meson.project_build_root(), 'tests/transformers', '-m', 'not long'],
  kwargs: pytest_settings, suite: 'transformers', timeout: 900)
