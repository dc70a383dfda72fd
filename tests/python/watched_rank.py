"""Runs a rank's program, notes what it computes, and kills it as planned.

Usage: watched_rank.py NOTES PLAN PROGRAM...
PLAN has RANK@STEP for each life that is to end: that rank dies instead of committing that step, once
the other has sealed it. With --gather among the arguments, each rank has its own folder.
"""

import os
import runpy
import sys
import time
from pathlib import Path

import concordia
import takeovers

notes, plan, *sys.argv = sys.argv[1:]
rank = int(os.environ["RANK"])
lives = Path(notes, f"lives-{rank}")
if "--gather" in sys.argv:
    os.environ["CONCORDIA_STORE"] += f"/of-{rank}"
restore, commit, wait = concordia.Store.restore, concordia.Store.commit, concordia.Ticket.wait


def note(*words):
    with lives.open("a") as file:
        print(*words, file=file)


def watched_restore(store):
    global life
    point = restore(store)
    note("restored", point.step, store.counter("rolled_back"), store.counter("took_over"))
    life = lives.read_text().count("restored") - 1
    return point


def watched_commit(store, step):
    global committed
    committed = step
    note("computed", step)
    if plan.split(",")[life : life + 1] == [f"{rank}@{step}"]:
        while not Path(notes, f"sealed-{life}-{1 - rank}-{step}").exists():
            time.sleep(0.01)
        takeovers.fail()
    return commit(store, step)


def watched_wait(ticket):
    wait(ticket)
    Path(notes, f"sealed-{life}-{rank}-{committed}").touch()


concordia.Store.restore = watched_restore
concordia.Store.commit = watched_commit
concordia.Ticket.wait = watched_wait
runpy.run_path(sys.argv[0], run_name="__main__")
