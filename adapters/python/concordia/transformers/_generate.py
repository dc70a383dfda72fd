"""Taking part in Transformers' own generate, which still prepares the inputs and runs the loop.

A resumed loop starts one token early. Its prefill is replaced by logits that can only give the last
logged token, so every forward pass that it does run is the one that it would have run anyway.
"""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from transformers import Cache, GenerationMixin, StoppingCriteriaList
from transformers.modeling_outputs import CausalLMOutputWithPast

from concordia.transformers import _fingerprint, _kv, _refusals, _weights
from concordia.transformers._generation import Generation
from concordia.transformers._record import Step
from concordia.transformers._session import StorePath, check_name, session_at
from concordia.transformers._tensors import generators_of

_GENERATE: Any = GenerationMixin.generate
_POSITIONAL = list(inspect.signature(_GENERATE).parameters)[1:-1]


def resumable(
    model: torch.nn.Module, name: str, *, store: StorePath = None, capacity: int | None = None
) -> Callable[..., Any]:
    """Returns `model.generate`, made to log each token under `name`. In a restarted program, the
    same call carries on where it was. `store` and `capacity` are a Store's path and capacity."""
    check_name(name)
    _refusals.generator_in(model)
    former = vars(model).get("generate")
    is_stock = getattr(former, "__func__", former) in (None, getattr(type(model), "generate", None))
    if not (is_stock or isinstance(former, _Resumable)):
        raise _refusals.refusal("a model whose generate has been replaced")
    return _Resumable(model, name, store and os.path.abspath(store), capacity)


class _Resumable:
    """Not a closure, so that the generate of a model's deep copy runs the copy."""

    def __init__(
        self, model: torch.nn.Module, name: str, store: StorePath, capacity: int | None
    ) -> None:
        self.model = model
        self.name = name
        self.store = store
        self.capacity = capacity

    def __call__(self, *positional: Any, **named: Any) -> Any:
        model = _refusals.generator_in(self.model)
        arguments = dict(**dict(zip(_POSITIONAL, positional, strict=False)), **named)
        _refusals.check_arguments(model, arguments)
        if model is not self.model:  # PEFT passes on that of its wrapper
            model.generation_config = self.model.generation_config
        streamer = arguments.pop("streamer", None)
        was_given_cache = any(isinstance(each, Cache) for each in arguments.values())
        return _GENERATE(_StandIn(self, model, streamer, was_given_cache), **arguments)


class _StandIn:
    """The model as one call of generate sees it. The model itself is left alone, for threads."""

    def __init__(
        self, resumable: _Resumable, model: Any, streamer: Any, was_given_cache: bool
    ) -> None:
        self._resumable = resumable
        self._model = model
        self._streamer = streamer
        self._was_given_cache = was_given_cache
        self._cache: Any = None
        self._cache_key = ""
        self._last_logged: Step | None = None  # until the loop has gone through it again
        self._done: list[bool] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def _prepare_generation_config(self, *positional: Any, **named: Any) -> Any:
        config, inputs = self._model._prepare_generation_config(*positional, **named)
        _refusals.check_settings(config, {k: v for k, v in inputs.items() if k != "input_ids"})
        return config, inputs

    def _sample(
        self,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        synced_gpus: bool = False,
        **inputs: Any,
    ) -> Any:
        if synced_gpus:
            raise _refusals.refusal("generation with synced_gpus")
        self._cache_key = next((key for key in inputs if isinstance(inputs[key], Cache)), "")
        self._cache = cache = inputs.get(self._cache_key)
        _refusals.check_cache(cache)
        tensors = _weights.tensors_of(self._model)
        rules = [*logits_processor, *stopping_criteria]
        fingerprint = self._of_request(input_ids, inputs, generation_config, rules)
        fingerprint |= _fingerprint.of_model(self._model, tensors)
        self._generation = Generation(
            session_at(self._resumable.store, self._resumable.capacity),
            self._resumable.name,
            generators_of({input_ids.device, *(tensor.device for tensor in tensors.values())}),
            returns_cache=self._was_given_cache or bool(generation_config.return_dict_in_generate),
        )

        def process(tokens: torch.Tensor, scores: torch.Tensor) -> Any:
            return scores if self._last_logged else logits_processor(tokens, scores)

        try:
            steps = self._generation.start(fingerprint, cache)
            if self._streamer is not None:
                # Even if empty: a streamer takes what comes first for the prompt.
                self._streamer.put(input_ids[:, : 0 if steps else None].cpu())
            if steps:
                input_ids, inputs = self._go_to_last(steps, input_ids, inputs)
            criteria = _Criteria(stopping_criteria, self._end_step)
            sample: Any = GenerationMixin._sample
            output = sample(self, input_ids, process, criteria, generation_config, **inputs)
        except BaseException as interruption:
            self._generation.end(interruption)
            raise
        self._generation.end(None)
        if self._streamer is not None:
            self._streamer.end()
        return output

    def _of_request(
        self, input_ids: torch.Tensor, inputs: dict[str, Any], config: Any, rules: Sequence[object]
    ) -> _fingerprint.Fingerprint:
        cache = self._cache
        return _fingerprint.of_parts(
            progress=dict(_fingerprint.training_steps),
            prompt=[input_ids, *map(inputs.get, _refusals.PROMPT_INPUTS), _kv.contents(cache)],
            settings=[
                config,
                [_refusals.settings_of(rule) for rule in rules],
                input_ids.device,
                any(module.training for module in self._model.modules()),
                _kv.shape_of(cache, config.max_length) if self._was_given_cache else None,
            ],
        )

    def _go_to_last(
        self, steps: Sequence[Step], input_ids: torch.Tensor, inputs: dict[str, Any]
    ) -> tuple[torch.Tensor, dict[str, Any]]:
        *earlier, self._last_logged = steps
        tokens = torch.tensor([step.tokens for step in steps], device=input_ids.device)
        logits = torch.full((len(input_ids), 1, int(tokens.max()) + 1), -torch.inf)
        logits = logits.to(tokens.device).scatter(2, tokens[-1].view(-1, 1, 1), 0)
        outputs: dict[str, Any] = {"logits": logits, self._cache_key: self._cache}
        self._repeated = CausalLMOutputWithPast(**outputs)
        for _ in earlier:
            inputs = self._model._update_model_kwargs_for_generation(self._repeated, inputs)
        return torch.cat([input_ids, tokens[:-1].T], dim=1), inputs

    def _prefill(self, *positional: Any, **named: Any) -> Any:
        return self._repeated if self._last_logged else self._model._prefill(*positional, **named)

    def _update_model_kwargs_for_generation(self, *positional: Any, **named: Any) -> Any:
        inputs = self._model._update_model_kwargs_for_generation(*positional, **named)
        self._cache = inputs[self._cache_key]
        return inputs

    def _end_step(self, input_ids: torch.Tensor, criteria: Callable[[], Any]) -> torch.Tensor:
        """After sampling. Returns the rows that are done."""
        if self._last_logged:
            self._done, self._last_logged = list(self._last_logged.done), None
            self._generation.restore_generators()
            return torch.tensor(self._done, device=input_ids.device)

        # A fault of the device surfaces in these copies, and so before the commit.
        done: torch.Tensor = criteria()
        tokens = input_ids[:, -1].to("cpu", copy=True)
        before = self._done or [False] * len(tokens)
        self._done = [was or now for was, now in zip(before, done.tolist(), strict=True)]
        self._generation.log(self._cache, tokens.tolist(), self._done)
        if self._streamer is not None:
            self._streamer.put(tokens)
        return done

    def _has_unfinished_sequences(self, *_: object, **__: object) -> bool:
        """A compiled loop would by itself find out one step late."""
        return not (self._done and all(self._done))


class _Criteria(StoppingCriteriaList):
    def __init__(self, criteria: Any, end_step: Callable[..., torch.Tensor]) -> None:
        super().__init__(criteria)
        self._criteria = criteria
        self._end_step = end_step

    def __call__(self, input_ids: Any, scores: Any, **named: Any) -> Any:
        return self._end_step(input_ids, lambda: self._criteria(input_ids, scores, **named))
