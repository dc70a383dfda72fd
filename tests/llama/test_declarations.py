"""The adapter is built without llama.cpp's header, so its own declarations are held against it."""

import re
import subprocess
from pathlib import Path

import pytest
from llama_server import LLAMA

SOURCE = Path("adapters/llama")


@pytest.fixture
def run_c(tmp_path):
    if not (LLAMA / "include/llama.h").exists():
        pytest.skip("build/llama lacks llama.cpp, which `make test` installs with micromamba")

    def run_c(header, declarations, statements=""):
        text = (
            f'#include <stdio.h>\n#include "{header}"\n{declarations}\nint main() {{{statements}}}'
        )
        folders = ["-iquote", LLAMA / "include", "-iquote", SOURCE]
        command = ["cc", "-Werror", *folders, "-x", "c", "-", "-o", tmp_path / "program"]
        subprocess.run(command, input=text, text=True, check=True)
        return subprocess.check_output([tmp_path / "program"], text=True).splitlines()

    return run_c


def test_every_function_has_the_real_signature(run_c):
    same = "__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__))"
    check = f"#define FUNCTION(result, name, ...) if (!{same}) puts(#name);"
    statements = '\n#include "functions.def"\nFUNCTION(void, llama_free, int)\n'
    assert run_c("llama.h", check, statements) == ["llama_free"]


def test_every_field_has_the_real_place_size_and_kind(run_c):
    structs = re.findall(
        r"^struct (\w+) \{(.*?)^\};", (SOURCE / "types.h").read_text(), re.MULTILINE | re.DOTALL
    )
    fields = [
        f"SHOW({name}, {field});"
        for name, body in structs
        for field in re.findall(r"\b([a-z]\w+)(?:\[\w+\])?[,;]", body)
        if field != "spare"
    ]
    assert len(fields) > 50
    show = """
#define FIELD(name, field) ((struct name *)0)->field
#define SHOW(name, field) printf(#name "." #field " %zu %zu %d\\n", offsetof(struct name, field), \\
    sizeof FIELD(name, field), _Generic(FIELD(name, field), float: 1, default: 0))
"""
    wholes = [
        "sizeof(struct llama_batch)",
        "sizeof(struct llama_model_kv_override)",
        "(size_t)LLAMA_KV_OVERRIDE_TYPE_BOOL",
        "(size_t)LLAMA_KV_OVERRIDE_TYPE_STR",
    ]
    statements = "".join(fields) + "".join(f'printf("%zu\\n", {whole});' for whole in wholes)
    assert run_c("types.h", show, statements) == run_c("llama.h", show, statements)

    sizes = "".join(
        f'printf("%zu\\n", sizeof(struct llama_{kind}_params));' for kind in ("model", "context")
    )
    for ours, real in zip(run_c("types.h", "", sizes), run_c("llama.h", "", sizes), strict=True):
        assert int(ours) >= int(real) + 128
