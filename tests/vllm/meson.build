# What needs no vLLM. tools/test-vllm.sh runs the rest.
test('vllm blocks', pytest, args: [meson.project_build_root(), 'tests/vllm/blocks'],
  kwargs: pytest_settings, suite: 'vllm', timeout: 300)
