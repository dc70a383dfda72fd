"""vLLM's real engine core and scheduler, over workers whose model checks its own KV cache.

A worker has vLLM's attention layers, cache allocation and connector driver. In place of a forward
pass it writes for each token bytes that depend on the rank, the request and every token so far.
At every step it first reads the whole context back, so one wrong byte fails the test.
"""

import copy
import pickle
import random
import zlib
from concurrent.futures import Future
from dataclasses import dataclass
from unittest import mock

import torch
from tiny import BLOCK, FLAG, VOCABULARY
from vllm import EngineArgs, SamplingParams, envs
from vllm.config import KVTransferConfig, set_current_vllm_config
from vllm.distributed.kv_transfer import kv_transfer_state
from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory
from vllm.distributed.kv_transfer.kv_connector.v1 import KVConnectorRole
from vllm.model_executor.layers.attention import Attention
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.engine.core import EngineCore
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_layout import KVCacheLayout
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.worker.cpu.attn_utils import get_kv_cache_layer_configs
from vllm.v1.worker.gpu.kv_connector import ActiveKVConnector
from vllm.v1.worker.utils import allocate_kv_cache


def follow(state, token):
    return zlib.crc32(token.to_bytes(4), state)


def sample(state):
    return state % VOCABULARY


def expected(tokens, count, meaning=0):
    state, output = meaning, []
    for token in tokens:
        state = follow(state, token)
    for _ in range(count):
        output.append(sample(state))
        state = follow(state, output[-1])
    return output


@dataclass
class Sequence:
    tokens: list
    table: list
    states: list  # before each token that has been computed, and after the last


class Worker:
    def __init__(self, config, rank):
        self.config, self.rank = copy.deepcopy(config), rank
        self.config.parallel_config.rank = rank
        self.sequences = {}
        self.computed_tokens = 0
        self.luck = random.Random(0)
        with (
            set_current_vllm_config(self.config),
            set_default_torch_dtype(config.model_config.dtype),
        ):
            for layer in range(2):
                Attention(2, 32, 1, cache_config=self.config.cache_config, prefix=f"layers.{layer}")

    def get_kv_cache_layer_configs(self):
        return get_kv_cache_layer_configs(self.config)

    def get_supported_kv_cache_layouts(self):
        return [layout.name for layout in KVCacheLayout]

    def determine_available_memory(self):
        return 1 << 30

    def initialize_from_config(self, caches):
        cache = caches[self.rank]
        self.layers = allocate_kv_cache(
            cache,
            torch.device("cpu"),
            KVCacheLayout[cache.kv_cache_layout],
            [self.config.additional_config.get("kernel_block", BLOCK)],
        )
        self.connector = KVConnectorFactory.create_connector(
            self.config, KVConnectorRole.WORKER, cache
        )
        kv_transfer_state._KV_CONNECTOR_AGENT = self.connector
        self.driver = ActiveKVConnector(self.config, self.layers)
        kv_transfer_state._KV_CONNECTOR_AGENT = None

    def notify_kv_cache_ready(self):
        self.connector.on_kv_cache_ready()

    def get_kv_connector_handshake_metadata(self):
        metadata = self.connector.get_handshake_metadata()
        return metadata and {(0, self.rank): metadata}

    def shutdown(self):
        self.connector.shutdown()

    def step(self, step):
        for new in step.scheduled_new_reqs:
            tokens = list(new.prefill_token_ids)
            states = [new.sampling_params.extra_args["meaning"]]
            for token in tokens[: new.num_computed_tokens]:
                states.append(follow(states[-1], token))
            self.sequences[new.req_id] = Sequence(tokens, list(new.block_ids[0]), states)
        cached = step.scheduled_cached_reqs
        for name, blocks in zip(cached.req_ids, cached.new_block_ids, strict=True):
            self.sequences[name].table += blocks[0] if blocks else []

        self.driver.pre_forward(step)
        sampled = [
            self.forward(self.sequences[name], count)
            for name, count in step.num_scheduled_tokens.items()
        ]
        for name in step.num_scheduled_tokens:
            self.check(self.sequences[name])
        return ModelRunnerOutput(
            list(step.num_scheduled_tokens),
            sampled,
            kv_connector_output=self.driver.post_forward(step.finished_req_ids),
        )

    def forward(self, sequence, count):
        """Positions beyond the known tokens hold drafts, of which half are wrong."""
        first, known = len(sequence.states) - 1, len(sequence.tokens)
        states, accepted = sequence.states, None
        for position in range(first, first + count):
            token = sequence.tokens[position] if position < known else sample(states[-1])
            if position >= known and accepted is None and self.luck.random() < 0.5:
                token, accepted = token + 1, position
            states.append(follow(states[-1], token))
        for cells, place, content in self.cells(sequence, first):
            cells[place] = content
        self.computed_tokens += count
        del states[(accepted or first + count) + 1 :]
        sampled = list(map(sample, states[known:]))
        sequence.tokens += sampled
        return sampled

    def check(self, sequence):
        for cells, place, content in self.cells(sequence, 0):
            assert torch.equal(cells[place], content), "the KV cache is wrong"

    def cells(self, sequence, first):
        """For each layer: its cache, where the positions from `first` on lie, and their bytes."""
        positions = torch.arange(first, len(sequence.states) - 1)
        slots = torch.tensor(sequence.table)[positions // BLOCK] * BLOCK + positions % BLOCK
        states = torch.tensor(sequence.states[first + 1 :])[:, None, None]
        for index, layer in enumerate(self.layers.values()):
            cells = layer.view(torch.int32)
            _, heads, page, width = cells.shape
            salt = torch.arange(heads * width).view(heads, width) + 1000 * index + 9000 * self.rank
            yield cells, (slots // page, slice(None), slots % page), (states + salt).int()


def sent(message):
    return pickle.loads(pickle.dumps(message))


class Workers(Executor):
    def _init_executor(self):
        ranks = range(self.parallel_config.world_size)
        self.workers = [Worker(self.vllm_config, rank) for rank in ranks]

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        if not hasattr(Worker, method):
            return []
        return [sent(getattr(worker, method)(*sent(args))) for worker in self.workers]

    def execute_model(self, step, non_block=False):
        self.names = list(step.num_scheduled_tokens)
        self.output = Future()
        outputs = self.collective_rpc("step", args=(step,))
        self.output.set_result(self.kv_output_aggregator.aggregate(outputs))
        return self.output

    def sample_tokens(self, grammar_output, non_block=False):
        return self.output

    def take_draft_token_ids(self):
        drafts = [0] * self.speculative_config.num_speculative_tokens
        return DraftTokenIds(self.names, [list(drafts) for _ in self.names])

    def check_health(self):
        pass


# What vLLM's CPU runner cannot do is no limit to these workers.
CPU_LIMITS = "vllm.config.VllmConfig._get_standalone_cpu_model_runner_unsupported_features"


class Engine:
    @mock.patch(CPU_LIMITS, lambda _: [])
    def __init__(self, model, *, blocks=64, overlap=False, flag=FLAG, edit=None, **arguments):
        config = EngineArgs(
            model=str(model),
            skip_tokenizer_init=True,
            enforce_eager=True,
            block_size=BLOCK,
            max_model_len=min(blocks - 1, 16) * BLOCK,
            num_gpu_blocks_override=blocks,
            kv_transfer_config=KVTransferConfig(**flag),
            **arguments,
        ).create_engine_config()
        config.scheduler_config.async_scheduling = overlap  # the default, but not on a CPU
        if edit:
            edit(config)
        self.core = EngineCore(config, Workers, collect_stats=True)
        envs.disable_envs_cache()  # or the next engine would see these variables
        self.scheduler = self.core.scheduler
        self.workers = self.core.model_executor.workers
        self.requests = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.core.model_executor.shutdown()

    def submit(self, tokens, count, meaning=0, **extras):
        """`meaning` stands for whatever else the test holds that the KV depends on."""
        sampling = SamplingParams(
            max_tokens=count, ignore_eos=True, extra_args={"meaning": meaning}
        )
        name, hasher = str(len(self.requests)), self.core.request_block_hasher
        request = Request(name, list(tokens), sampling, None, block_hasher=hasher, **extras)
        self.requests.append((request, expected(tokens, count, meaning)))
        self.scheduler.add_request(request)
        return request

    def step(self):
        self.core.post_step(self.core.step_fn()[1])

    def run(self, until=lambda: False):
        for _ in range(10_000):
            if until() or not (self.scheduler.has_requests() or self.core.batch_queue):
                break
            self.step()
        else:
            raise AssertionError("the requests never finish")
        for request, output in self.requests:
            assert list(request.output_token_ids) == output[: request.num_output_tokens]

    def generate(self, tokens, count=1, **extras):
        """Says how many of the prompt's tokens did not have to be computed."""
        before = self.workers[0].computed_tokens
        request = self.submit(tokens, count, **extras)
        self.run()
        assert request.num_output_tokens == count
        return len(tokens) + count - 1 - (self.workers[0].computed_tokens - before)
