"""Under a launcher each rank generates into a store of its own, or is told why not."""

import pytest
import tiny
import torch
from concordia import UnsupportedError
from concordia.transformers import Training, forget, resumable
from lives import Life, Story, objects

LAUNCHERS = [
    lambda rank: {
        "RANK": rank,
        "WORLD_SIZE": "2",
        "SLURM_PROCID": "0",
        "SLURM_STEP_NUM_TASKS": "4",
    },
    lambda rank: {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": "2"},
    lambda rank: {"SLURM_PROCID": rank, "SLURM_STEP_NUM_TASKS": "2", "WORLD_SIZE": "2"},
]
SECOND = LAUNCHERS[0]("1")

story = Story(tiny.llama, tiny.request(do_sample=True))


@pytest.mark.parametrize("launcher", LAUNCHERS, ids=["torchrun", "mpirun", "srun"])
def test_ranks_with_one_prompt_resume_their_own_samples(launcher, store):
    stock = [story.run(protected=False, seed=rank) for rank in range(2)]
    assert stock[0]["output"] != stock[1]["output"]
    firsts = [
        story.run(environment=launcher(str(rank)), seed=rank, kill_after=4 + rank)
        for rank in (0, 1)
    ]
    for rank in 1, 0:
        second = story.run(environment=launcher(str(rank)), seed=9)
        assert firsts[rank]["token"] + second["token"] == stock[rank]["token"]
        assert second.resumptions and not second.messages
    assert sorted(each.name for each in store.iterdir()) == ["rank-0", "rank-1"]


def test_a_rank_forgets_only_its_own(store):
    for rank in "01":
        story.run(environment=LAUNCHERS[0](rank), kill_after=3)
    Life(lambda: forget("story"), **SECOND)
    assert objects(store / "rank-0") and not objects(store / "rank-1")


def test_the_only_rank_needs_no_folder(store):
    story.run(environment={"RANK": "0", "WORLD_SIZE": "1"}, kill_after=3)
    assert store.is_file()


def test_a_process_group_without_a_launcher_counts(store):
    def program():
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", store=FakeStore(), rank=1, world_size=2)
        story.program(kill_after=3)

    Life(program)
    assert objects(store / "rank-1")


@pytest.mark.parametrize("cause", ["set CONCORDIA_STORE", "cannot make a folder"])
def test_ranks_without_a_folder_are_told(cause, store, monkeypatch):
    for name, value in SECOND.items():
        monkeypatch.setenv(name, value)
    store.write_text("in the way")
    if "CONCORDIA_STORE" in cause:
        monkeypatch.delenv("CONCORDIA_STORE")
    story.check_starts_cold("running unprotected", cause)
    assert store.read_text() == "in the way"


def test_what_needs_ranks_to_agree_is_refused(store, monkeypatch):
    for name, value in SECOND.items():
        monkeypatch.setenv(name, value)
    model = tiny.llama()
    with pytest.raises(UnsupportedError, match="Training on several ranks"):
        Training(model, "tutor", torch.optim.SGD(model.parameters()))
    model._tp_size = 2
    with pytest.raises(UnsupportedError, match="split over several ranks"):
        resumable(model, "story")
    assert not store.exists()
