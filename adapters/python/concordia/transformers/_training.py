"""Training that carries on: train/NAME/DIGEST.state, and DIGEST.for with the fingerprint.

An optimiser's step changes every byte of its state, so each commit writes it whole.
"""

import json
import random
from typing import Any, Protocol

import numpy
import torch

from concordia import Error
from concordia.transformers import _fingerprint, _tree, _weights
from concordia.transformers._ranks import rank_among_several
from concordia.transformers._refusals import refusal
from concordia.transformers._session import TRAIN, StorePath, check_name, logger, session_at
from concordia.transformers._tensors import generators_of

_STATE, _FINGERPRINT = ".state", ".for"


def _is_fresh(name: str, tensors: dict[str, torch.Tensor]) -> bool:
    """Whether this is the random half of a new LoRA adapter, whose other half is still zero."""
    other = name.replace(".lora_A.", ".lora_B.").replace(".lora_embedding_B.", ".lora_embedding_A.")
    is_half = other != name and other in tensors and tensors[name].requires_grad
    return is_half and not tensors[other].any()


class Stateful(Protocol):
    def state_dict(self) -> Any: ...
    def load_state_dict(self, state: Any, /) -> object: ...


class Training:
    """Puts back what the last commit under `name` saw: the trained weights and their gradients,
    the optimiser, the `others` (such as a scheduler) and the random generators.

    Make it just before the loop, which then starts from `step`.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        name: str,
        optimizer: torch.optim.Optimizer,
        *others: Stateful,
        store: StorePath = None,
        capacity: int | None = None,
    ) -> None:
        check_name(name)
        for each in optimizer, *others:
            if not (hasattr(each, "state_dict") and hasattr(each, "load_state_dict")):
                raise TypeError(f"a {type(each).__name__} has no state_dict and load_state_dict")
        if rank_among_several() is not None:
            raise refusal(
                "a Training on several ranks, whose steps must agree; use concordia.Group"
            )
        self._model = model
        self._name = name
        self._optimizer = optimizer
        self._stateful: list[Stateful] = [optimizer, *others]
        self._session = session_at(store, capacity)
        self._step = 0

        tensors = _weights.tensors_of(model)
        self._structure = set(tensors), self._optimized_names()
        self._trained = {name for name, tensor in tensors.items() if tensor.requires_grad}
        frozen = {name: tensor for name, tensor in tensors.items() if name not in self._trained}
        start = {name: each for name, each in tensors.items() if not _is_fresh(name, tensors)}
        self._fingerprint = _fingerprint.of_model(model, start) | _fingerprint.of_parts(
            trained=[
                {name: (each.dtype, each.shape) for name, each in self._parameters().items()},
                self._optimized_names(),
                [type(each) for each in self._stateful],
            ]
        )
        self._initial_digests = _weights.digests(model, frozen)
        self._generators = generators_of(tensor.device for tensor in tensors.values())
        self._stem = f"{TRAIN}/{name}/{_fingerprint.digest(self._fingerprint)}"

        _tree.Encoded(self._state())  # to refuse now what cannot be logged
        with self._session.lock:
            state = self._read() if self._session.is_usable() else None
        if state:
            self._load(state)
            logger.warning("concordia: resuming %r after step %d", name, self._step)
        _fingerprint.training_steps[name] = self._step

    @property
    def step(self) -> int:
        """How often commit() has been called, in this process and those that it carries on from."""
        return self._step

    def commit(self) -> bool:
        """Logs the state as it is now. False if that failed, which leaves the last one intact."""
        self._notice_changes()
        self._step += 1
        _fingerprint.training_steps[self._name] = self._step
        state = _tree.Encoded(self._state())
        session = self._session

        def change() -> None:
            session.store.write(self._stem + _FINGERPRINT, json.dumps(self._fingerprint).encode())
            state.write(session.store, self._stem + _STATE)

        with session.lock:
            return session.commit(change, steps=1)

    def _notice_changes(self) -> None:
        """What was frozen is state too once it has changed: merged, thawed, or a running mean."""
        saved = self._model.state_dict(keep_vars=True)
        saved = {name: each for name, each in saved.items() if isinstance(each, torch.Tensor)}
        names, groups = self._structure
        if not names.issuperset(saved) or groups != self._optimized_names():
            raise refusal("training that adds parameters; make a new Training after adding them")
        self._trained |= {name for name, each in saved.items() if each.requires_grad}
        frozen = {name: each for name, each in saved.items() if name not in self._trained}
        digests = _weights.digests(self._model, frozen)
        self._trained |= {name for name in frozen if digests[name] != self._initial_digests[name]}

    def _optimized(self) -> list[torch.Tensor]:
        return [each for group in self._optimizer.param_groups for each in group["params"]]

    def _optimized_names(self) -> list[list[str | None]]:
        names = {id(each): name for name, each in self._model.named_parameters()}
        groups = self._optimizer.param_groups
        return [[names.get(id(each)) for each in group["params"]] for group in groups]

    def _parameters(self) -> dict[str, torch.Tensor]:
        """With those that only the optimiser has, and those that are tied only once."""
        tensors = _weights.tensors_of(self._model)
        unique = {id(each): name for name, each in tensors.items() if name in self._trained}
        parameters = {name: tensors[name] for name in unique.values()}
        the_models = set(map(id, tensors.values()))
        outside = (each for each in self._optimized() if id(each) not in the_models)
        return parameters | {f"/{index}": each for index, each in enumerate(outside)}

    def _state(self) -> dict[str, object]:
        return {
            "step": self._step,
            "parameters": {name: [each, each.grad] for name, each in self._parameters().items()},
            "stateful": [each.state_dict() for each in self._stateful],
            "torch": [generator.get_state() for generator in self._generators],
            "numpy": numpy.random.get_state(legacy=False),
            "python": random.getstate(),
        }

    def _read(self) -> Any:
        """All is read, and so verified, before anything of the program's is changed."""
        store, name = self._session.store, self._name
        try:
            if self._stem + _STATE in store:
                return _tree.read(store, self._stem + _STATE)
            objects = self._session.objects(TRAIN).get(name, ())
            if logged := [json.loads(store.read(o)) for o in objects if o.endswith(_FINGERPRINT)]:
                _fingerprint.report_mismatch(name, self._fingerprint, logged)
        except Error as error:
            _fingerprint.report_cold_start(name, error)
        return None

    def _load(self, state: dict[str, Any]) -> None:
        self._step = state["step"]
        self._trained |= state["parameters"].keys()
        parameters = self._parameters()
        for name, (value, gradient) in state["parameters"].items():
            with torch.no_grad():
                parameters[name].copy_(value)
            parameters[name].grad = (
                None if gradient is None else gradient.to(parameters[name].device)
            )
        for each, its_state in zip(self._stateful, state["stateful"], strict=True):
            each.load_state_dict(its_state)
        for generator, its_state in zip(self._generators, state["torch"], strict=True):
            generator.set_state(its_state)
        numpy.random.set_state(state["numpy"])
        random.setstate(state["python"])
