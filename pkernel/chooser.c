#include "pkernel/chooser.h"

#include <assert.h>

#include "base/util.h"

#define WINS_NEEDED 4
#define ROUT_SHARE 10 /* a round won by over a tenth counts twice, to spare the loser's turns */

/* The first trial meets the program as it warms up. By the last term, the loser has 1 in 1,000. */
#define FIRST_TERM 256
#define LONGEST_TERM 16384
#define TERM_GROWTH 4

static_assert(CHOOSER_SAMPLES == 3, "see median");

static uint64_t median(const uint64_t *samples)
{
    return max_u64(min_u64(samples[0], samples[1]),
                   min_u64(max_u64(samples[0], samples[1]), samples[2]));
}

/* The executors take turns to go first, since steps lengthen as the context grows. */
static void begin_spell(struct chooser *chooser, uint32_t spell)
{
    chooser->spell = spell;
    chooser->commits = 0;
    chooser->resident = spell % 4 == 0 || spell % 4 == 3;
}

static void begin_term(struct chooser *chooser, bool resident)
{
    bool confirmed = chooser->term > 0 && resident == chooser->resident_won;
    chooser->term =
        confirmed ? min_u64((uint64_t)chooser->term * TERM_GROWTH, LONGEST_TERM) : FIRST_TERM;
    chooser->term_left = chooser->term;
    chooser->resident = chooser->resident_won = resident;
    chooser->wins[0] = chooser->wins[1] = 0;
}

static void end_spell(struct chooser *chooser)
{
    chooser->medians[chooser->resident] = median(chooser->samples);
    bool leader = chooser->medians[true] <= chooser->medians[false];
    uint64_t best = chooser->medians[leader];
    if (chooser->spell % 2 == 1)
        chooser->wins[leader] += chooser->medians[!leader] > best + best / ROUT_SHARE ? 2 : 1;
    if (chooser->wins[leader] >= WINS_NEEDED)
        begin_term(chooser, leader);
    else
        begin_spell(chooser, chooser->spell + 1);
}

void chooser_start(struct chooser *chooser)
{
    *chooser = (struct chooser){0};
    begin_spell(chooser, 0);
}

void chooser_note_commit(struct chooser *chooser, uint64_t now)
{
    if (chooser->term_left > 0) {
        if (--chooser->term_left == 0)
            begin_spell(chooser, 0);
    } else if (chooser->commits > 1) {
        chooser->samples[chooser->commits - 2] = now - chooser->noted_at;
        if (chooser->commits > CHOOSER_SAMPLES)
            end_spell(chooser);
    }
    chooser->commits++;
    chooser->noted_at = now;
}
