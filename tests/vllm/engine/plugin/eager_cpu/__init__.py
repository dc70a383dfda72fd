"""A vLLM platform plugin under which PyPI's wheel, whose kernels are all CUDA, runs on a CPU.

It is vLLM's own CPU platform, worker and model runner. Only their C++ kernels are replaced.
"""


def platform():
    return "eager_cpu.cpu.EagerCpuPlatform"
