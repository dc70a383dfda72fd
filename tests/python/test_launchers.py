"""Groups under the real torchrun and mpirun."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CKPTCTL = Path(os.environ["TEST_BUILD"], "tools/ckptctl/ckptctl")
STEPS = 40
SPLIT = [Path("examples/split.py").resolve(), f"--steps={STEPS}"]


def torchrun(*words, restarts=0, under=(), folder=None, **variables):
    if not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    command = [sys.executable, HERE / "loopback_torchrun.py", "--nproc-per-node=2"]
    command = [*under, *command, f"--max-restarts={restarts}", *words]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | variables
    # By SIGTERM, since torchrun's ranks outlive its SIGKILL.
    result = subprocess.run(
        ["timeout", "240", *command],
        env=environment,
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    output = torchrun(*SPLIT, CONCORDIA_STORE=tmp_path_factory.mktemp("undisturbed")).stdout
    assert len(output.split()) == STEPS + 1 and len(set(output.split())) > STEPS // 2
    return output


def check_lives(notes, took_over=0):
    """Rank 1 died in step 10 and rank 0 in step 25, each of which only the other had sealed."""
    for rank in range(2):
        expected = []
        for first, last, was_ahead in (1, 10, False), (10, 25, rank == 0), (25, STEPS, rank == 1):
            expected.append(f"restored {first - 1} {was_ahead:d} {took_over if first > 1 else 0}")
            expected += [f"computed {step}" for step in range(first, last + 1)]
        assert (notes / f"lives-{rank}").read_text().splitlines() == expected


def watched(notes):
    return HERE / "watched_rank.py", notes, "1@10,0@25", *SPLIT


def test_torchrun_resumes_ranks_that_meet_in_the_default_folder(undisturbed, tmp_path):
    own = Path(f"/dev/shm/concordia-{os.geteuid()}")
    result = torchrun(*watched(tmp_path), restarts=2, folder=tmp_path)
    (folder,) = set(re.findall(rf"{own}/[\w.-]+", result.stderr))
    shutil.rmtree(folder)
    assert result.stdout == undisturbed
    check_lives(tmp_path)


def test_torchrun_resumes_ranks_that_gather(undisturbed, tmp_path, path):
    path.mkdir()
    result = torchrun(*watched(tmp_path), "--gather", restarts=2, CONCORDIA_STORE=path)
    assert result.stdout == undisturbed
    check_lives(tmp_path)
    stores = sorted(str(each.relative_to(path)) for each in path.glob("*/rank-?"))
    assert stores == ["of-0/rank-0", "of-1/rank-1"]


COUNTER = """
import os, signal, sys, time, concordia
with concordia.Store(identity="test", capacity=1 << 20, group=concordia.Group()) as store:
    rank, resumed = store.counter("rank"), store.restore().step
    logged = store.read("steps") if resumed else b""
    os.write(1, f"{rank} of {store.counter('ranks')} has {list(logged)}\\n".encode())
    for step in range(resumed + 1, 7):
        if rank == 1 and step == 4 and not resumed:
            while not os.path.exists(sys.argv[1]):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        store.append("steps", bytes([10 * rank + step]))
        store.commit(step).wait()
    if not resumed:
        open(sys.argv[1], "w").close()
        signal.pause()
"""


def test_ckptctl_restarts_mpirun(path, tmp_path, run_python):
    if not shutil.which("mpirun.openmpi"):
        pytest.skip("Open MPI is not installed")
    # mpirun listens on every interface, so it gets a network that has only the loopback.
    with_loopback = 'ip link set lo up && exec "$@"'
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", with_loopback, "-"]
    trial = subprocess.run([*isolated, "true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        pytest.skip(f"cannot give mpirun a network of its own: {trial.stderr}")
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    mpirun += ["--mca", "plm", "isolated"]  # or it looks for ssh
    result = run_python(
        COUNTER,
        tmp_path / "rank 0 is ahead",
        under=[*isolated, CKPTCTL, "run", "--store", path, "--restarts=1", "--", *mpirun],
        SLURM_PROCID=0,  # as under srun
        SLURM_STEP_NUM_TASKS=1,
    )
    assert result.returncode == 0, result.stderr
    assert sorted(line for line in result.stdout.splitlines() if " has [" in line) == [
        "0 of 2 has [1, 2, 3]",
        "0 of 2 has []",
        "1 of 2 has [11, 12, 13]",
        "1 of 2 has []",
    ]
