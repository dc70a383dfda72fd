/*
 * The card table, in which instrumented kernels say where they wrote. Shared by host and device.
 *
 * A card is one byte that stands for 4 KiB of address space, and a summary byte stands for 256
 * cards. A write sets both to 1. Addresses fold onto the table, so marking needs no list of
 * regions, and regions can come and go. A card that is set in vain costs one hash, never a logged
 * byte.
 */
#ifndef PKERNEL_CARDS_H
#define PKERNEL_CARDS_H

#include "base/portable.h"

#define CARD_SHIFT 12
#define CARD_BYTES (1u << CARD_SHIFT)
#define CARD_COUNT (1u << 24)
#define SUMMARY_SHIFT 20
#define SUMMARY_COUNT (CARD_COUNT >> (SUMMARY_SHIFT - CARD_SHIFT))
#define CARD_TABLE_BYTES (CARD_COUNT + SUMMARY_COUNT) /* the cards, then the summary */

/* Offsets into the table. */
PORTABLE uint32_t card_of(uint64_t address)
{
    return (address >> CARD_SHIFT) % CARD_COUNT;
}

PORTABLE uint32_t summary_of(uint64_t address)
{
    return CARD_COUNT + (address >> SUMMARY_SHIFT) % SUMMARY_COUNT;
}

#endif
