/* How a benchmark answers `ckptctl bench`, which knows each row by its name. */
#ifndef RIG_REPORT_H
#define RIG_REPORT_H

#include "base/error.h"
#include "tools/bench/figures/samples.h"

/* Says something more about the next row that is reported. */
void report_note(const char *format, ...) PRINTF_LIKE(1, 2);

void report(struct figure figure, const char *name_format, ...) PRINTF_LIKE(2, 3);

/* The store that a benchmark may replace as it likes. */
const char *store_path(void);

/*
 * Removes the store, and says whether there is room for so much in the store's folder, and so much
 * memory besides. If not, it is a skip, of the rows that go unreported.
 */
bool has_room(uint64_t store_bytes, uint64_t memory_bytes);

#endif
