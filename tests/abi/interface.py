#!/usr/bin/env python3
"""Compares the library's interface with the last release's, or records it as the new baseline.

Usage: interface.py check|record BASELINE_DIR HEADER LIBRARY

libabigail reads a stand-in for the library, which has its soname and its symbols, but is compiled
from the header alone. So the baseline holds no private type, and depends on no build option.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

TYPES, CONSTANTS = "concordia.abi", "constants.txt"
PRIVATE_VERSION = "CONCORDIA_PRIVATE"
PROTOTYPE = re.compile(r"^(\w[^;{}(]*\bconcordia_\w+\([^;{}]*\));", re.MULTILINE)
ABIDIFF_FAILED, MESON_SKIP = 3, 77


def run(*command: str | Path, text: str = "", folder: Path | None = None) -> str:
    return subprocess.run(
        command, input=text, cwd=folder, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def version_script(library: Path) -> str:
    symbols = run("nm", "--dynamic", "--defined-only", library)
    versions: dict[str, str] = {}
    for name, version in re.findall(r"(\w+)@@(\S+)", symbols):
        versions[version] = f"{versions.get(version, '')} {name};"
    versions.pop(PRIVATE_VERSION, None)
    return "".join(f"{each} {{ global: {names} local: *; }};" for each, names in versions.items())


def describe_types(source: str, library: Path, work: Path) -> str:
    [soname] = re.findall(r"SONAME +(\S+)", run("objdump", "-p", library))
    (work / "concordia.c").write_text(PROTOTYPE.sub(r"\1 {}", source))
    (work / "map").write_text(version_script(library))
    linking = f"-Wl,-soname,{soname},--version-script=map"
    run("cc", "-g", "-w", "-shared", "-fPIC", linking, "concordia.c", "-o", "stand-in", folder=work)
    omitted = "corpus-path comp-dir-path show-locs architecture elf-needed parameter-names"
    options = [f"--no-{each}" for each in omitted.split()]
    options += ["--drop-undefined-syms", "--type-id-style", "hash"]
    return run("abidw", *options, work / "stand-in")


def describe_constants(header: Path, source: str, work: Path) -> list[str]:
    """What libabigail misses: macros, and the enums that no prototype names."""
    macros = re.findall(r"^#define CONCORDIA_.*\S", run("cc", "-E", "-dM", header), re.MULTILINE)
    prints = "".join(
        f'printf("enum {tag}: {name} = %lld\\n", (long long){name});'
        for tag, body in re.findall(r"enum (concordia_\w+) *\{(.*?)\}", source, re.DOTALL)
        for name in re.findall(r"(?:^|,)\s*(\w+)", body)
    )
    program = f"{source}\nint printf(const char *, ...); int main(void) {{ {prints} }}"
    run("cc", "-x", "c", "-", "-o", work / "enums", text=program)
    return sorted(macros) + run(work / "enums").splitlines()


def member_names(struct: ET.Element) -> list[str]:
    return [each.attrib["name"] for each in struct.iterfind("data-member/var-decl")]


def forget_growth(old: ET.Element, new: ET.Element) -> None:
    """Cuts each struct that starts with struct_size back to its old size.

    A suppression would also hide other changes to a struct that has grown, and allow a field in
    its old padding, where an old program leaves garbage.
    """
    for was in old.iter("class-decl"):
        if member_names(was)[:1] != ["struct_size"]:
            continue
        size = int(was.attrib["size-in-bits"])
        for struct in new.iterfind(f".//class-decl[@name='{was.attrib['name']}'][@size-in-bits]"):
            struct.set("size-in-bits", str(min(size, int(struct.attrib["size-in-bits"]))))
            for member in struct.findall("data-member"):
                if int(member.attrib["layout-offset-in-bits"]) >= size:
                    struct.remove(member)


def layouts(corpus: ET.Element) -> list[str]:
    """abidiff takes a renamed field for harmless, but programs that name it no longer compile."""
    return [
        f"struct {struct.attrib['name']}: {name} at bit {member.attrib['layout-offset-in-bits']}"
        for struct in corpus.iter("class-decl")
        for name, member in zip(member_names(struct), struct.iterfind("data-member"), strict=True)
    ]


def incompatibilities(baseline: Path, types: str, constants: list[str], work: Path) -> list[str]:
    old, new = ET.parse(baseline / TYPES).getroot(), ET.fromstring(types)
    promised = (baseline / CONSTANTS).read_text().splitlines() + layouts(old)
    kept = constants + layouts(new)
    found = [f"Changed or removed: {each}" for each in promised if each not in kept]

    forget_growth(old, new)
    (work / TYPES).write_text(ET.tostring(new, encoding="unicode").replace('"', "'"))
    command = ["abidiff", "--no-default-suppression", "--no-added-syms"]
    result = subprocess.run(
        [*command, baseline / TYPES, work / TYPES], stdout=subprocess.PIPE, text=True, check=False
    )
    if result.returncode < 0 or result.returncode & ABIDIFF_FAILED:
        sys.exit(f"abidiff failed with status {result.returncode}")
    return found + ([result.stdout] if result.returncode else [])


def main(action: str, baseline: Path, header: Path, library: Path) -> int:
    if not shutil.which("abidiff"):
        print("SKIP: there is no abidiff; `make test` installs abigail-tools")
        return MESON_SKIP
    source = run("cc", "-E", "-P", header)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        types = describe_types(source, library, work)
        constants = describe_constants(header, source, work)
        is_first = action == "record" and not (baseline / TYPES).exists()
        found = [] if is_first else incompatibilities(baseline, types, constants, work)
    if found:
        print(*found, "These changes break programs written for the last release.", sep="\n")
    if action == "record":
        (baseline / TYPES).write_text(types)
        (baseline / CONSTANTS).write_text("".join(f"{each}\n" for each in constants))
        print(f"Recorded the interface in {baseline}.")
    return int(action == "check" and bool(found))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["check" | "record" as action, baseline, header, library]:
            sys.exit(main(action, Path(baseline), Path(header), Path(library)))
        case _:
            sys.exit(__doc__)
