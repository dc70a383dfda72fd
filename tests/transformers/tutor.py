"""A program that trains on its own samples, or only samples.

Usage: tutor.py train|sample TALLY PASS...
It dies in each PASS. The file TALLY has a byte for each forward pass of all its lives.
"""

import sys
from pathlib import Path

import takeovers
import tiny
import torch
from concordia.transformers import Training, resumable
from lives import digest

STEPS, TOKENS = 4, 6


class Streamer:
    def __init__(self, say):
        self.say = say

    def put(self, tokens):
        if tokens.dim() == 1:  # not the prompt
            self.say(f"token {tokens.tolist()}")

    def end(self):
        pass


def work(say, *, trains, protected=True, before_pass=lambda *_: None):
    model = tiny.with_lora()
    model.get_input_embeddings().register_forward_pre_hook(before_pass)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    generate = resumable(model, "sample") if protected else model.generate
    request = tiny.request(do_sample=True, max_new_tokens=TOKENS)
    training = protected and trains and Training(model, "tutor", optimizer)
    for _ in range(training.step if training else 0, STEPS):
        sample = generate(**request(), streamer=Streamer(say))
        if trains:
            model(input_ids=sample, labels=sample).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        if training:
            training.commit()
    say(f"weights {digest(*model.state_dict().values())}")


def tally_pass(*_):
    with Path(sys.argv[2]).open("ab") as tally:
        tally.write(b".")
        count = tally.tell()
    if str(count) in sys.argv[3:]:
        takeovers.fail()


if __name__ == "__main__":
    work(
        lambda line: print(line, flush=True), trains=sys.argv[1] == "train", before_pass=tally_pass
    )
