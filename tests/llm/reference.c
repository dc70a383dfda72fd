#include "tests/llm/reference.h"

#include <math.h>
#include <stdlib.h>

#include "examples/llm/allocation.h"
#include "tests/llm/folder.h"

/* One row for each token. */
struct matrix {
    double *at;
    int rows, columns;
};

static struct matrix make(int rows, int columns)
{
    return (struct matrix){allocate((size_t)rows * columns, sizeof(double)), rows, columns};
}

static double *row_of(struct matrix m, int row)
{
    return m.at + (size_t)row * m.columns;
}

static double dot(const double *a, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static struct matrix tensor(const char *prefix, const char *part, int rows, int columns)
{
    char *name = format_text("%s%s.weight", prefix, part);
    struct matrix weights = make(rows, columns);
    for (size_t i = 0; i < (size_t)rows * columns; i++)
        weights.at[i] = folder_weight(name, columns, i);
    free(name);
    return weights;
}

static struct matrix linear(struct matrix x, const char *prefix, const char *part, int outputs)
{
    struct matrix weights = tensor(prefix, part, outputs, x.columns), y = make(x.rows, outputs);
    for (int i = 0; i < x.rows * outputs; i++)
        y.at[i] = dot(row_of(x, i / outputs), row_of(weights, i % outputs), x.columns);
    free(weights.at);
    return y;
}

static struct matrix norm(const struct config *c, struct matrix x, const char *prefix,
                          const char *part)
{
    struct matrix gains = tensor(prefix, part, 1, x.columns), y = make(x.rows, x.columns);
    for (int t = 0; t < x.rows; t++) {
        double size =
            sqrt(dot(row_of(x, t), row_of(x, t), x.columns) / x.columns + c->norm_epsilon);
        for (int i = 0; i < x.columns; i++)
            row_of(y, t)[i] = row_of(x, t)[i] / size * gains.at[i];
    }
    free(gains.at);
    return y;
}

static void rotate(const struct config *c, struct matrix x)
{
    int half = c->head_size / 2;
    for (int t = 0; t < x.rows; t++) {
        for (double *head = row_of(x, t); head < row_of(x, t + 1); head += c->head_size) {
            for (int i = 0; i < half; i++) {
                double angle = t * pow(c->rope_theta, -(double)i / half);
                double a = head[i], b = head[i + half];
                head[i] = a * cos(angle) - b * sin(angle);
                head[i + half] = b * cos(angle) + a * sin(angle);
            }
        }
    }
}

static struct matrix attend(const struct config *c, struct matrix q, struct matrix k,
                            struct matrix v)
{
    int size = c->head_size;
    struct matrix y = make(q.rows, q.columns);
    for (int t = 0; t < q.rows; t++) {
        for (int head = 0; head < c->heads; head++) {
            int own = head * size, shared = head / (c->heads / c->kv_heads) * size;
            double total = 0;
            for (int p = 0; p <= t; p++) {
                double weight =
                    exp(dot(row_of(q, t) + own, row_of(k, p) + shared, size) / sqrt(size));
                total += weight;
                for (int i = 0; i < size; i++)
                    row_of(y, t)[own + i] += weight * row_of(v, p)[shared + i];
            }
            for (int i = 0; i < size; i++)
                row_of(y, t)[own + i] /= total;
        }
    }
    return y;
}

static void add_projection(struct matrix x, struct matrix input, const char *layer,
                           const char *part)
{
    struct matrix y = linear(input, layer, part, x.columns);
    for (int i = 0; i < x.rows * x.columns; i++)
        x.at[i] += y.at[i];
    free(y.at);
}

static void add_attention(const struct config *c, struct matrix x, const char *layer)
{
    struct matrix normed = norm(c, x, layer, "input_layernorm");
    struct matrix q = linear(normed, layer, "self_attn.q_proj", c->heads * c->head_size);
    struct matrix k = linear(normed, layer, "self_attn.k_proj", c->kv_heads * c->head_size);
    struct matrix v = linear(normed, layer, "self_attn.v_proj", c->kv_heads * c->head_size);
    rotate(c, q);
    rotate(c, k);
    struct matrix attended = attend(c, q, k, v);
    add_projection(x, attended, layer, "self_attn.o_proj");
    free(normed.at), free(q.at), free(k.at), free(v.at), free(attended.at);
}

static void add_mlp(const struct config *c, struct matrix x, const char *layer)
{
    struct matrix normed = norm(c, x, layer, "post_attention_layernorm");
    struct matrix gate = linear(normed, layer, "mlp.gate_proj", c->intermediate);
    struct matrix up = linear(normed, layer, "mlp.up_proj", c->intermediate);
    for (int i = 0; i < up.rows * up.columns; i++)
        up.at[i] *= gate.at[i] / (1 + exp(-gate.at[i]));
    add_projection(x, up, layer, "mlp.down_proj");
    free(normed.at), free(gate.at), free(up.at);
}

double *reference_logits(const struct config *c, const int *tokens, int count)
{
    struct matrix x = make(count, c->hidden);
    for (int i = 0; i < count * c->hidden; i++)
        x.at[i] = folder_weight("model.embed_tokens.weight", c->hidden,
                                (size_t)tokens[i / c->hidden] * c->hidden + i % c->hidden);
    for (int i = 0; i < c->layers; i++) {
        char *layer = format_text("model.layers.%d.", i);
        add_attention(c, x, layer);
        add_mlp(c, x, layer);
        free(layer);
    }
    struct matrix normed = norm(c, x, "", "model.norm");
    struct matrix logits =
        linear(normed, "", c->tied ? "model.embed_tokens" : "lm_head", c->vocabulary);
    free(x.at), free(normed.at);
    return logits.at;
}
