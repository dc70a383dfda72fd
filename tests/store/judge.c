#include "tests/store/judge.h"

#include "base/error.h"
#include "store/verify.h"
#include "tests/core/fixture.h"

static const char *judge_epoch(struct simulator *simulator, const struct model *model,
                               uint64_t epoch, uint64_t *oldest)
{
    struct store *store;
    struct store_request request = simulator_request(simulator, STORE_READ);
    request.epoch = epoch;
    if (store_open(&request, &store))
        return error_message();
    struct concordia_point point = store_sealed(store);
    const char *fault = model_compare(model_at(model, point.epoch), store);
    if (point.step != point.epoch)
        fault = "WRONG: its step";
    if (epoch ? point.epoch != epoch
              : point.epoch < model->acknowledged || point.epoch > model->submitted)
        fault = "WRONG: its epoch";
    *oldest = store->oldest_epoch;
    store_close(store, true);
    return fault;
}

const char *judge(struct simulator *simulator, const struct model *model)
{
    uint64_t oldest = 0;
    const char *fault = judge_epoch(simulator, model, 0, &oldest);
    if (!fault && oldest)
        fault = judge_epoch(simulator, model, oldest, &oldest);
    if (fault)
        return fault;
    struct verification result;
    struct store_request request = simulator_request(simulator, STORE_READ);
    if (store_verify(&request, NULL, &result))
        fault = error_message();
    else if (!verification_is_clean(&result))
        fault = "it does not verify";
    verification_free(&result);
    return fault;
}

struct store *open_simulated(struct simulator *simulator, enum store_mode mode)
{
    struct store *store;
    struct store_request request = simulator_request(simulator, mode);
    OK(store_open(&request, &store));
    return store;
}

struct simulator *aged_store(enum flavour flavour, struct model *model, unsigned steps)
{
    struct simulator *simulator = simulator_create(flavour);
    struct store *store = open_simulated(simulator, STORE_WRITE);
    while (steps-- > 0)
        OK(model_run_step(model, store));
    store_close(store, true);
    return simulator;
}
