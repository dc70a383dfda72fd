subdir('llama')
subdir('python')
