# Examples see the public header and the shared library, as any other program would.
first_exe = executable('first', 'first.c', dependencies: concordia_dep)

subdir('llm')
