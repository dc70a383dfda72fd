"""Under `ckptctl run --standby`, a second process takes over in mid-generation and in mid-step."""

import sys

import pytest
import tutor
from lives import Life, note
from takeovers import Run
from tutor import STEPS, TOKENS


@pytest.mark.parametrize(
    ("job", "deaths", "passes"),
    [
        ("sample", [TOKENS + 3], STEPS * TOKENS),
        pytest.param(
            "train",
            [TOKENS + 4, 3 * (TOKENS + 1) + 1],
            STEPS * (TOKENS + 1),
            marks=pytest.mark.long,
        ),
    ],
    ids=["sample", "train"],
)
def test_takeovers_repeat_no_token(job, deaths, passes, store, tmp_path):
    stock = Life(
        lambda: tutor.work(lambda line: note("line", line), trains=job == "train", protected=False)
    )
    tally = tmp_path / "tally"
    with Run(tmp_path, store, sys.executable, tutor.__file__, job, tally, *map(str, deaths)) as run:
        assert run.finish(takeovers=len(deaths)).splitlines() == stock["line"]
    assert len(stock["line"]) == STEPS * TOKENS + 1
    assert tally.stat().st_size == passes + len(deaths)
    said = [line for line in run.log.read_text().splitlines() if line.startswith("concordia:")]
    assert said and all(line.startswith("concordia: resuming ") for line in said), said
