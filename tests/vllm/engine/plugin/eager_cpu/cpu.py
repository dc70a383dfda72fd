from unittest import mock

from vllm.platforms.cpu import CpuPlatform


class EagerCpuPlatform(CpuPlatform):
    @classmethod
    def uses_standalone_cpu_model_runner(cls):
        """The runner that needs no Triton."""
        return True

    @classmethod
    def check_and_update_config(cls, vllm_config):
        with mock.patch("vllm.triton_utils.HAS_TRITON", True):
            super().check_and_update_config(vllm_config)
        vllm_config.compilation_config.custom_ops = ["none"]

    @classmethod
    def import_kernels(cls):
        from . import kernels  # noqa: F401
