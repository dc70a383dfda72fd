"""The C++ kernels that greedy decoding on a CPU calls, in plain PyTorch."""

import itertools

import torch


def kernel(function):
    setattr(torch.ops._C, function.__name__, function)
    return function


def requests(states, starts):
    """For each request of a batch: its row, the index of its state, and its slice of the tokens."""
    spans = itertools.starmap(slice, itertools.pairwise(starts.tolist()))
    return zip(itertools.count(), states.tolist(), spans)


@kernel
def init_cpu_memory_env(nodes):
    pass


@kernel
def get_scheduler_metadata(*shape):
    pass


@kernel
def gather_block_table_cpu(tables, output, states, counts, rows):
    for row, state in enumerate(states.tolist()):
        output[row, : counts[state]] = tables[state, : counts[state]]


@kernel
def compute_slot_mapping_cpu(tables, slots, states, starts, positions, block_size, enabled, pad):
    slots.fill_(pad)
    for _, state, span in requests(states, starts):
        at = positions[span]
        slots[span] = tables[state, at // block_size] * block_size + at % block_size


@kernel
def prepare_prefill_inputs_cpu(inputs, following, states, starts, tokens, prefill, computed):
    for _, state, span in requests(states, starts):
        if computed[state] < prefill[state]:
            inputs[span] = tokens[state, computed[state] :][: span.stop - span.start]


@kernel
def prepare_pos_seq_lens_cpu(states, starts, computed, positions, lengths):
    lengths.zero_()
    for row, state, span in requests(states, starts):
        lengths[row] = computed[state] + span.stop - span.start
        positions[span] = torch.arange(computed[state], lengths[row])


@kernel
def combine_sampled_and_draft_tokens_cpu(
    inputs, states, sampled, starts, lengths, prefill, *drafts
):
    for row, state, span in requests(states, starts):
        if lengths[row] > prefill[state]:
            inputs[span.stop - 1] = sampled[state]
    return starts[1 : len(states) + 1].long() - 1


@kernel
def post_update_cpu(states, computed, last, bins, sampled, counts, rejected, starts, tokens, total):
    if starts is None:  # in a pipeline's earlier stages, which have counted the tokens already
        starts = torch.zeros(len(states) + 1, dtype=torch.int32)
    for row, state, span in requests(states, starts):
        if state < 0:
            continue
        if counts[row]:
            last[state] = tokens[state, total[state]] = sampled[row, 0]
            total[state] += 1
        computed[state] += span.stop - span.start


@kernel
def gumbel_sample_cpu(logits, states, temperatures, *randomness):
    return logits.argmax(-1)


@kernel
def cpu_attn_reshape_and_cache(key, value, keys, values, slots, *quantisation):
    real = slots >= 0
    block, offset = slots[real] // keys.size(2), slots[real] % keys.size(2)
    keys[block, :, offset] = key[: len(slots)][real]
    values[block, :, offset] = value[: len(slots)][real]


@kernel
def cpu_attention_with_kv_cache(
    query, keys, values, output, starts, lengths, scale, causal, alibi, window, tables, *extras
):
    for row, length, span in requests(lengths, starts):
        blocks = tables[row, : -(-length // keys.size(2))]
        key, value = (c[blocks].transpose(0, 1).flatten(1, 2)[:, :length] for c in (keys, values))
        age = torch.arange(length - span.stop + span.start, length)[:, None] - torch.arange(length)
        visible = (age >= 0) & (age < (window if window > 0 else length))
        output[span] = torch.nn.functional.scaled_dot_product_attention(
            query[span].transpose(0, 1), key, value, visible, scale=scale, enable_gqa=True
        ).transpose(0, 1)
