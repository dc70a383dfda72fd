/*
 * The Llama forward pass and sampling. Arithmetic is float32 throughout, and a row's result never
 * depends on the rest of its batch. model.c puts the model's constants and batch.h before this.
 */

#define Q_SIZE (HEADS * HEAD_SIZE)
#define KV_SIZE (KV_HEADS * HEAD_SIZE)
#define HALF_HEAD (HEAD_SIZE / 2)
#define LOWEST (-3.0e38f)

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define DEVICE static __device__ __forceinline__

typedef unsigned long long u64;

/* ---- Number formats. Memory is read eight numbers at a time, in 16-byte loads. ---- */

struct BF16 {
    unsigned short bits;
};
struct F16 {
    unsigned short bits;
};
typedef float F32;

struct eight {
    float at[8];
};

DEVICE float2 widen(BF16, unsigned pair)
{
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
}

DEVICE float2 widen(F16, unsigned pair)
{
    float2 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide.x) : "h"((unsigned short)pair));
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide.y) : "h"((unsigned short)(pair >> 16)));
    return wide;
}

template <class Half> DEVICE eight load(const Half *from)
{
    uint4 raw = *(const uint4 *)from;
    float2 a = widen(Half(), raw.x), b = widen(Half(), raw.y);
    float2 c = widen(Half(), raw.z), d = widen(Half(), raw.w);
    return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
}

DEVICE eight load(const F32 *from)
{
    float4 a = ((const float4 *)from)[0], b = ((const float4 *)from)[1];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

DEVICE void store(F32 *to, const eight &values)
{
    const float *v = values.at;
    ((float4 *)to)[0] = {v[0], v[1], v[2], v[3]};
    ((float4 *)to)[1] = {v[4], v[5], v[6], v[7]};
}

DEVICE void store(F32 *to, float value)
{
    *to = value;
}

DEVICE void store(BF16 *to, float value)
{
    unsigned bits = __float_as_uint(value);
    to->bits = (bits + 0x7fff + (bits >> 16 & 1)) >> 16; /* to nearest, ties to even */
}

DEVICE float dot(const eight &a, const eight &b, float sum)
{
    for (int i = 0; i < 8; i++)
        sum = fmaf(a.at[i], b.at[i], sum);
    return sum;
}

/* ---- Random numbers: a function of counters, with no state to save ---- */

/* SplitMix64's `counter`th output. */
DEVICE u64 mix(u64 key, u64 counter)
{
    u64 bits = key + (counter + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Strictly between 0 and 1. */
DEVICE float uniform(u64 bits)
{
    return ((float)(unsigned)(bits >> 41) + 0.5f) * 0x1p-23f;
}

/* One block for each row of a tensor. */
KERNEL(256) randomize(BF16 *tensor, int columns, int seed, float mean, float deviation)
{
    u64 key = mix(mix(0, seed), blockIdx.x);
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        store(&tensor[(u64)blockIdx.x * columns + i],
              mean + deviation * 3.4641f * (uniform(mix(key, i)) - 0.5f));
}

/* ---- Kernels with one block for each row ---- */

KERNEL(ROW_THREADS) embed(float *residual, const WEIGHT *embeddings, const batch *work)
{
    const WEIGHT *embedding = embeddings + (u64)work->rows[blockIdx.x].token * HIDDEN;
    for (int i = 8 * threadIdx.x; i < HIDDEN; i += 8 * ROW_THREADS)
        store(residual + blockIdx.x * HIDDEN + i, load(embedding + i));
}

/* RMSNorm of every row, or of only the rows that `sampling` samples. */
KERNEL(ROW_THREADS)
normalize(float *normed, const float *residual, const WEIGHT *gains, const batch *sampling)
{
    __shared__ float squares[ROW_THREADS];
    const float *input =
        residual + (sampling ? sampling->samples[blockIdx.x].row : blockIdx.x) * HIDDEN;
    float sum = 0;
    for (int i = 8 * threadIdx.x; i < HIDDEN; i += 8 * ROW_THREADS)
        sum = dot(load(input + i), load(input + i), sum);
    squares[threadIdx.x] = sum;
    __syncthreads();

    sum = 0;
    for (int i = 0; i < ROW_THREADS; i++)
        sum += squares[i];
    float scale = rsqrtf(sum / HIDDEN + NORM_EPSILON);
    for (int i = 8 * threadIdx.x; i < HIDDEN; i += 8 * ROW_THREADS) {
        eight values = load(input + i), gain = load(gains + i);
        for (int k = 0; k < 8; k++)
            values.at[k] = values.at[k] * scale * gain.at[k];
        store(normed + blockIdx.x * HIDDEN + i, values);
    }
}

/*
 * ---- Projections ----
 *
 * LANES neighbouring threads share a pair of weight rows, and multiply it with up to TILE rows of
 * the batch, so that a weight is read once for all of them. Pairs suit every use: RoPE turns two
 * outputs together, and SwiGLU joins a gate with its value. blockIdx.x picks the tile, so that
 * blocks which read the same weights run together.
 */

DEVICE int pair_index()
{
    return (blockIdx.y * PROJECT_THREADS + threadIdx.x) / LANES;
}

template <int MOST>
DEVICE void multiply(float2 (*partial)[PROJECT_THREADS], const WEIGHT *first, const WEIGHT *second,
                     const float *input, int columns, int count)
{
    float2 sums[MOST] = {};
#pragma unroll(MOST == 1 ? 4 : 1)
    for (int i = 8 * (threadIdx.x % LANES); i < columns; i += 8 * LANES) {
        eight a = load(first + i), b = load(second + i);
#pragma unroll
        for (int t = 0; t < MOST; t++) {
            if (t > 0 && t >= count)
                break;
            eight x = load(input + t * columns + i);
            sums[t] = {dot(a, x, sums[t].x), dot(b, x, sums[t].y)};
        }
    }
#pragma unroll
    for (int t = 0; t < MOST; t++)
        partial[t][threadIdx.x] = sums[t];
}

/* Calls finish(row, products) once for each row of the tile, unless this pair is past the last. */
template <class Finish>
DEVICE void project(int pair_count, const WEIGHT *first, const WEIGHT *second, const float *input,
                    int columns, int row_count, Finish finish)
{
    __shared__ float2 partial[TILE][PROJECT_THREADS];
    int start = blockIdx.x * TILE, lane = threadIdx.x % LANES;
    int count = pair_index() < pair_count ? min(TILE, row_count - start) : 0;
    if (count == 1)
        multiply<1>(partial, first, second, input + start * columns, columns, count);
    else if (count > 1)
        multiply<TILE>(partial, first, second, input + start * columns, columns, count);
    if (LANES > 1)
        __syncthreads();

#pragma unroll 1
    for (int t = lane; t < count; t += LANES) {
        float2 sum = {};
        for (int i = 0; i < LANES; i++) {
            float2 part = partial[t][threadIdx.x - lane + i];
            sum = {sum.x + part.x, sum.y + part.y};
        }
        finish(start + t, sum);
    }
}

/* Makes queries, keys and values, applies RoPE, and puts keys and values into the rows' slots. */
KERNEL(PROJECT_THREADS)
project_qkv(float *queries, KV *keys, KV *values, const float *normed, const WEIGHT *query_weights,
            const WEIGHT *key_weights, const WEIGHT *value_weights, const float2 *rotations,
            const batch *work, int row_count)
{
    int head = pair_index() / HALF_HEAD, pair = pair_index() % HALF_HEAD;
    bool is_query = head < HEADS, is_value = head >= HEADS + KV_HEADS;
    int output = (is_query ? head : (head - HEADS) % KV_HEADS) * HEAD_SIZE + pair;
    const WEIGHT *weights = is_query ? query_weights : is_value ? value_weights : key_weights;
    weights += (u64)output * HIDDEN;
    project(Q_SIZE / 2 + KV_SIZE, weights, weights + HALF_HEAD * HIDDEN, normed, HIDDEN, row_count,
            [=](int row, float2 v) {
                if (!is_value) {
                    float2 turn = rotations[work->rows[row].position * HALF_HEAD + pair];
                    v = {v.x * turn.x - v.y * turn.y, v.y * turn.x + v.x * turn.y};
                }
                if (is_query) {
                    queries[row * Q_SIZE + output] = v.x;
                    queries[row * Q_SIZE + output + HALF_HEAD] = v.y;
                } else {
                    KV *slot = (is_value ? values : keys) + (u64)work->rows[row].slot * KV_SIZE;
                    store(slot + output, v.x);
                    store(slot + output + HALF_HEAD, v.y);
                }
            });
}

/* Adds a projection to the residual stream: it ends both the attention and the MLP. */
KERNEL(PROJECT_THREADS)
project_residual(float *residual, const float *input, const WEIGHT *weights, int columns,
                 int row_count)
{
    int output = 2 * pair_index();
    weights += (u64)output * columns;
    project(HIDDEN / 2, weights, weights + columns, input, columns, row_count,
            [=](int row, float2 v) {
                residual[row * HIDDEN + output] += v.x;
                residual[row * HIDDEN + output + 1] += v.y;
            });
}

/* SwiGLU. */
KERNEL(PROJECT_THREADS)
project_gated(float *inner, const float *normed, const WEIGHT *gate, const WEIGHT *up,
              int row_count)
{
    int output = pair_index();
    project(INTERMEDIATE, gate + (u64)output * HIDDEN, up + (u64)output * HIDDEN, normed, HIDDEN,
            row_count, [=](int row, float2 v) {
                inner[row * INTERMEDIATE + output] = v.x / (1 + expf(-v.x)) * v.y;
            });
}

/*
 * Logits plus Gumbel noise: the largest of these is a draw from softmax(logits / temperature). The
 * noise depends only on the seed, the request, the position and the token.
 */
KERNEL(PROJECT_THREADS)
project_logits(float *logits, const float *normed, const WEIGHT *weights, const batch *work,
               u64 seed, float temperature, int sample_count)
{
    int first = 2 * pair_index(), second = min(first + 1, VOCABULARY - 1);
    project((VOCABULARY + 1) / 2, weights + (u64)first * HIDDEN, weights + (u64)second * HIDDEN,
            normed, HIDDEN, sample_count, [=](int sample, float2 v) {
                if (temperature > 0) {
                    row last = work->rows[work->samples[sample].row];
                    u64 key = mix(mix(mix(0, seed), last.request), last.position);
                    v.x -= temperature * logf(-logf(uniform(mix(key, first))));
                    v.y -= temperature * logf(-logf(uniform(mix(key, second))));
                }
                logits[sample * VOCABULARY + first] = v.x;
                logits[sample * VOCABULARY + second] = v.y;
            });
}

/* One block for each sample. Of equal logits, the first wins. */
KERNEL(ROW_THREADS) pick(int *generated, const float *logits, const batch *work)
{
    __shared__ float bests[ROW_THREADS];
    __shared__ int tokens[ROW_THREADS];
    float best = LOWEST;
    int token = 0;
    for (int i = threadIdx.x; i < VOCABULARY; i += ROW_THREADS) {
        float logit = logits[blockIdx.x * VOCABULARY + i];
        if (logit > best)
            best = logit, token = i;
    }
    bests[threadIdx.x] = best, tokens[threadIdx.x] = token;
    __syncthreads();

    if (threadIdx.x != 0)
        return;
    for (int i = 1; i < ROW_THREADS; i++)
        if (bests[i] > best || (bests[i] == best && tokens[i] < token))
            best = bests[i], token = tokens[i];
    generated[work->samples[blockIdx.x].entry] = token;
}

/*
 * ---- Paged attention ----
 *
 * One block for each head (x) of each row (y). A thread takes eight numbers of the values at every
 * SHARES-th position, and the shares' softmaxes are merged at the end.
 */

#define SLICES (HEAD_SIZE / 8)
#define SHARES (ATTEND_THREADS / SLICES)

struct share {
    float top, total; /* the largest score, and the sum of exp(score - top) */
    float values[HEAD_SIZE];
};

DEVICE u64 kv_offset(const int *table, int position)
{
    u64 slot = table[position / BLOCK_SLOTS] * BLOCK_SLOTS + position % BLOCK_SLOTS;
    return slot * KV_SIZE + blockIdx.x / (HEADS / KV_HEADS) * HEAD_SIZE;
}

DEVICE void score_keys(float *scores, const float *query, const KV *keys, const int *table,
                       int length)
{
    for (int position = threadIdx.x; position < length; position += ATTEND_THREADS) {
        const KV *key = keys + kv_offset(table, position);
        float sum = 0;
        for (int i = 0; i < HEAD_SIZE; i += 8)
            sum = dot(load(query + i), load(key + i), sum);
        scores[position] = sum * rsqrtf(HEAD_SIZE);
    }
}

DEVICE void weigh_values(share *shares, const float *scores, const KV *values, const int *table,
                         int length)
{
    int first = threadIdx.x / SLICES, offset = 8 * (threadIdx.x % SLICES);
    float top = LOWEST, total = 0;
    for (int position = first; position < length; position += SHARES)
        top = fmaxf(top, scores[position]);
    eight sum = {};
    for (int position = first; position < length; position += SHARES) {
        float weight = __expf(scores[position] - top); /* expf doubles a long step on softgpu */
        eight value = load(values + kv_offset(table, position) + offset);
        total += weight;
        for (int k = 0; k < 8; k++)
            sum.at[k] = fmaf(weight, value.at[k], sum.at[k]);
    }
    for (int k = 0; k < 8; k++)
        shares[first].values[offset + k] = sum.at[k];
    if (offset == 0)
        shares[first].top = top, shares[first].total = total;
}

DEVICE void merge_shares(float *output, const share *shares)
{
    float top = LOWEST, total = 0;
    for (int i = 0; i < SHARES; i++)
        top = fmaxf(top, shares[i].top);
    eight sum = {};
    for (int i = 0; i < SHARES; i++) {
        float weight = expf(shares[i].top - top);
        total = fmaf(weight, shares[i].total, total);
        for (int k = 0; k < 8; k++)
            sum.at[k] = fmaf(weight, shares[i].values[8 * threadIdx.x + k], sum.at[k]);
    }
    for (int k = 0; k < 8; k++)
        sum.at[k] /= total;
    store(output + 8 * threadIdx.x, sum);
}

/* Replaces each query with what it attends to. `scores` is scratch space. */
KERNEL(ATTEND_THREADS)
attend(float *queries, float *scores, const KV *keys, const KV *values, const batch *work,
       const int *tables, int table_size)
{
    __shared__ share shares[SHARES];
    const int *table = tables + work->rows[blockIdx.y].request * table_size;
    int length = work->rows[blockIdx.y].position + 1, head = blockIdx.y * HEADS + blockIdx.x;
    scores += (u64)head * table_size * BLOCK_SLOTS;
    score_keys(scores, queries + head * HEAD_SIZE, keys, table, length);
    __syncthreads();
    weigh_values(shares, scores, values, table, length);
    __syncthreads();
    if (threadIdx.x < SLICES)
        merge_shares(queries + head * HEAD_SIZE, shares);
}
