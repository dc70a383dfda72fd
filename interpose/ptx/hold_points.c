/* Chooses where a running kernel can be held. Code outside loops ends soon, and needs no place. */
#include "interpose/ptx/parser.h"

static void choose_in(struct ptx_module *module, const struct function *function)
{
    /* The earliest head of the later back-edges, and of those among them that do not hold. */
    uint32_t outermost = NONE, unheld = NONE;

    for (uint32_t i = function->site_count; i-- > 0;) {
        struct site *site = &module->sites.items[function->first_site + i];
        bool may_hold = !(function->traits & TRAIT_PIPELINED) && !is_unsplittable(function, site);
        site->nested = site->point >= outermost;
        site->stands_in = site->point >= unheld;
        if (site->kind == SITE_BARRIER) {
            site->holds = may_hold && site->stands_in;
        } else if (site->kind == SITE_BACK_EDGE) {
            /* Lanes that sleep in a loop could be left behind by those that wait beyond it. */
            site->holds = may_hold && !(function->traits & TRAIT_WARP_SYNCHRONOUS);
            if (site->head < outermost)
                outermost = site->head;
            if (!site->holds && site->head < unheld)
                unheld = site->head;
        }
    }
}

void choose_hold_points(struct ptx_module *module)
{
    for (uint32_t i = 0; i < module->functions.count; i++)
        choose_in(module, &module->functions.items[i]);
}
