/*
 * The probes, one to a file. Each checks something that the design assumes of a driver or a card,
 * using none of Concordia's runtime. docs/gpu-kit.md says what follows from each answer.
 */
#ifndef PROBES_PROBES_H
#define PROBES_PROBES_H

extern const char embedded_probes_cu[];

void probe_device(void);
void probe_waits(void);
void probe_neighbours(void);
void probe_gates(void);
void probe_queues(void);
void probe_bandwidth(void);
void probe_staleness(void);
void probe_backings(void);
void probe_sigkill(void);
void probe_resolver(void);
void probe_launches(void);
void probe_addresses(void);

#endif
