#include "tools/ckptctl/kernels/tally.h"

#include <inttypes.h>

#include "base/util.h"
#include "tools/ckptctl/common/output.h"

#define ROWS_PRINTED 10

int tally_add(struct tally *tally, const char *reason)
{
    const char *detail = strstr(reason, " (");
    size_t at = 0, length = detail ? (size_t)(detail - reason) : strlen(reason);
    while (at < tally->row_count && (strncmp(tally->rows[at].reason, reason, length) != 0 ||
                                     tally->rows[at].reason[length] != '\0'))
        at++;
    if (at == tally->row_count) {
        if (!array_reserve(&tally->rows, &tally->capacity, at + 1, sizeof *tally->rows))
            return fail_memory();
        tally->rows[at] = (struct tally_row){strndup(reason, length), 0};
        if (!tally->rows[at].reason)
            return fail_memory();
        tally->row_count++;
    }
    struct tally_row row = tally->rows[at];
    for (row.count++; at > 0 && tally->rows[at - 1].count < row.count; at--)
        tally->rows[at] = tally->rows[at - 1];
    tally->rows[at] = row;
    return CONCORDIA_OK;
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->row_count; i++)
        free(tally->rows[i].reason);
    free(tally->rows);
    *tally = (struct tally){0};
}

void tally_print(const struct tally *tally)
{
    uint64_t others = 0;
    for (size_t i = 0; i < tally->row_count; i++)
        if (i < ROWS_PRINTED)
            print_field("", "%7" PRIu64 "  %s", tally->rows[i].count, tally->rows[i].reason);
        else
            others += tally->rows[i].count;
    if (others)
        print_field("", "%7" PRIu64 "  for %s", others,
                    count_text(tally->row_count - ROWS_PRINTED, "other reason").text);
}
