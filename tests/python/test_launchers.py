"""Groups under the real torchrun and mpirun."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import takeovers

HERE = Path(__file__).parent
STEPS = 40
SPLIT = [Path("examples/split.py").resolve(), f"--steps={STEPS}"]


def torchrun(restarts=0):
    if not importlib.util.find_spec("torch"):
        pytest.skip("torch is not installed")
    command = ["env", "GLOO_SOCKET_IFNAME=lo", sys.executable, HERE / "loopback_torchrun.py"]
    return [*command, "--nproc-per-node=2", f"--max-restarts={restarts}"]


def run(*command, folder=None, **variables):
    # It ends by SIGTERM, since torchrun's ranks would outlive a SIGKILL.
    result = subprocess.run(
        ["timeout", "240", *command],
        env=os.environ | variables,
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    output = run(*torchrun(), *SPLIT, CONCORDIA_STORE=tmp_path_factory.mktemp("undisturbed")).stdout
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
    result = run(*torchrun(restarts=2), *watched(tmp_path), folder=tmp_path)
    (folder,) = set(re.findall(rf"{own}/[\w.-]+", result.stderr))
    shutil.rmtree(folder)
    assert result.stdout == undisturbed
    check_lives(tmp_path)


def test_torchrun_resumes_ranks_that_gather(undisturbed, tmp_path, path):
    path.mkdir()
    result = run(*torchrun(restarts=2), *watched(tmp_path), "--gather", CONCORDIA_STORE=path)
    assert result.stdout == undisturbed
    check_lives(tmp_path)
    stores = sorted(str(each.relative_to(path)) for each in path.glob("*/rank-?"))
    assert stores == ["of-0/rank-0", "of-1/rank-1"]


@pytest.mark.long
@pytest.mark.parametrize("meeting", [[], ["--gather"]], ids=["folder", "gather"])
def test_a_second_torchrun_stands_by(undisturbed, tmp_path, path, meeting):
    with takeovers.Run(tmp_path, path, *torchrun(), *watched(tmp_path), *meeting) as supervised:
        assert supervised.finish(takeovers=2) == undisturbed
    check_lives(tmp_path, took_over=1)


COUNTER = """
import os, signal, sys, time, concordia, takeovers
with concordia.Store(identity="test", capacity=1 << 20, group=concordia.Group()) as store:
    resumed, rank = store.restore().step, store.counter("rank")
    logged = store.read("steps") if resumed else b""
    os.write(1, f"{rank} of {store.counter('ranks')} has {list(logged)}\\n".encode())
    assert store.counter("took_over") == (resumed > 0 and "CONCORDIA_BOARD" in os.environ)
    for step in range(resumed + 1, 7):
        if rank == 1 and step == 4 and not resumed:
            while not os.path.exists(sys.argv[1]):
                time.sleep(0.01)
            takeovers.fail()
        store.append("steps", bytes([10 * rank + step]))
        store.commit(step).wait()
    if not resumed:
        open(sys.argv[1], "w").close()
        signal.pause()
"""


def mpirun():
    """It listens on every interface, so it gets a network that has only the loopback."""
    if not shutil.which("mpirun.openmpi"):
        pytest.skip("Open MPI is not installed")
    with_loopback = 'ip link set lo up && exec "$@"'
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", with_loopback, "-"]
    trial = subprocess.run([*isolated, "true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        pytest.skip(f"cannot give mpirun a network of its own: {trial.stderr}")
    command = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    return isolated, [*command, "--mca", "plm", "isolated"]  # or it looks for ssh


@pytest.mark.parametrize("standby", [False, True], ids=["restart", "standby"])
def test_ckptctl_carries_on_with_mpirun(path, tmp_path, monkeypatch, standby):
    monkeypatch.setenv("SLURM_PROCID", "0")  # as under srun
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "1")
    isolated, launcher = mpirun()
    command = *launcher, sys.executable, "-c", COUNTER, tmp_path / "rank 0 is ahead"
    if standby:
        with takeovers.Run(tmp_path, path, *command, under=isolated) as supervised:
            output = supervised.finish(takeovers=1)
    else:
        output = run(*isolated, takeovers.CKPTCTL, "run", "--store", path, "--", *command).stdout
    assert sorted(line for line in output.splitlines() if " has [" in line) == [
        "0 of 2 has [1, 2, 3]",
        "0 of 2 has []",
        "1 of 2 has [11, 12, 13]",
        "1 of 2 has []",
    ]
