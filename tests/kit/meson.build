top_folder = meson.project_source_root()

test('totals', find_program('totals.sh'), workdir: top_folder, suite: 'kit', timeout: 300)
