/*
 * The ring, the gates, parking and the watchdog, for Spin to try every interleaving of.
 *
 * Each step is one access to a shared word, in the order of the code that is named beside it. Memory
 * is sequentially consistent: this checks the protocol, not its fences. Time is left out, so the
 * watchdog, the idle exit and the end of a lifetime can each come at any moment.
 *
 * Spin reports a failed assertion, and any state in which the program cannot reach its end. A
 * FAULT_* macro puts a known mistake in, to show that it would.
 */
#ifndef COMMITS
#define COMMITS 2
#endif
#ifndef TASKS
#define TASKS 1
#endif
#ifndef PARKS
#define PARKS 1
#endif
#ifndef SPARE_EXITS
#define SPARE_EXITS 1 /* for idleness or age */
#endif
#define RING 3 /* small enough to wrap, and to be full */

mtype = {GONE, RUNNING, DRAINING, LAUNCHED, COMPUTE, CHECKPOINT, APPEND, BELL, WAIT, WORK, INLINE};

/* ringbuf/ring.h */
byte tail, head;
byte sequence[RING], argument[RING];
mtype kind[RING];

/* pkernel/control.h. A dismissal names a launch, so a new launch begins with none. */
mtype phase = GONE;
bool dismissed_to_park, dismissed_by_watchdog;
byte gates_accepted, gates_retired;
bool doorbell[COMMITS], open[COMMITS], cancelled[COMMITS];

/* The host's own. */
bool gates_lock, executor_lock, context_lock;
byte parks;
bool held[COMMITS];
byte end_of[COMMITS];

/* The program's stream, and its memory: the count of steps that have run. */
chan stream = [4 * COMMITS] of {mtype, byte};
byte memory;

/* What each epoch staged and logged; 0 is nothing. */
byte staged, logged[COMMITS];
bool is_inline[COMMITS];
byte submitted, resolved;

byte runs[TASKS + 1];
byte spare_exits = SPARE_EXITS;

#define LOCK(mutex) atomic { !mutex -> mutex = true }
#define OWED(gate) (held[gate] && !cancelled[gate] && head < end_of[gate])
#define MAY_LAUNCH (phase == GONE && parks == 0 && !context_lock)

/* ring_push. Leaves `end` at 0 if the ring is full. */
inline push(count, first_kind, value, end)
{
    atomic {
        if
        :: tail + count - head <= RING -> tail = tail + count; end = tail
        :: else -> end = 0
        fi
    }
    if
    :: end ->
#ifdef FAULT_PUBLISH_EARLY
        sequence[(end - count) % RING] = end - count + 1;
#endif
        atomic { kind[(end - count) % RING] = first_kind; argument[(end - count) % RING] = value }
        sequence[(end - count) % RING] = end - count + 1;
        if
        :: count == 2 ->
            atomic { kind[(end - 1) % RING] = APPEND; argument[(end - 1) % RING] = value }
            sequence[(end - 1) % RING] = end
        :: else
        fi
    :: else
    fi
}

/* residence.c: launch, under parking_admit. */
inline launch()
{
    phase = LAUNCHED;
    dismissed_to_park = false;
    dismissed_by_watchdog = false
}

/* gates.c: gates_accept. */
inline accept(gate, end)
{
    LOCK(gates_lock);
#ifndef FAULT_COUNT_LATE
    gates_accepted++;
#endif
    if
    :: phase == RUNNING && !dismissed_by_watchdog ->
#ifdef FAULT_COUNT_LATE
        gates_accepted++;
#endif
        push(2, CHECKPOINT, gate, end)
    :: else ->
#ifdef FAULT_COUNT_LATE
        gates_accepted++;
#endif
        end = 0
    fi;
    if
    :: end -> atomic { held[gate] = true; end_of[gate] = end }
    :: else -> gates_accepted--; open[gate] = true
    fi;
    gates_lock = false
}

/* lane.c: launch_plan. Queueing in a stream needs the context, which a waiting call holds. */
active proctype program()
{
    byte step, end;
    do
    :: step < COMMITS ->
        atomic { !context_lock -> stream ! WORK, 0 }
        LOCK(executor_lock);
        atomic {
            if
            :: MAY_LAUNCH -> launch()
            :: else
            fi
        }
        if
        :: phase == RUNNING && !dismissed_to_park && !dismissed_by_watchdog ->
#ifdef FAULT_ACCEPT_FIRST
            accept(step, end);
            atomic { !context_lock -> stream ! BELL, step; stream ! WAIT, step }
#else
            atomic { !context_lock -> stream ! BELL, step; stream ! WAIT, step }
            accept(step, end)
#endif
        :: else -> end = 0
        fi;
        if
        :: end
        :: else -> atomic { !context_lock -> stream ! INLINE, step; is_inline[step] = true }
        fi;
        atomic { executor_lock = false; submitted++; step++; end = 0 }
    :: else -> break
    od;
    atomic { !context_lock -> stream ! WORK, 0 }
    memory == COMMITS + 1 && resolved == COMMITS
}

/* An operation leaves the queue only when it is done, so an empty queue is an idle stream. */
active proctype gpu_stream()
{
    byte gate;
end:
    do
    :: atomic { stream ? WORK, _ -> memory++ }
    :: atomic { stream ? BELL, gate -> doorbell[gate] = true; gate = 0 }
    :: atomic { stream ? INLINE, gate -> logged[gate] = memory; gate = 0 }
    :: stream ? <WAIT, gate> -> atomic { open[gate] -> stream ? _, _; gate = 0 }
    od
}

/* resident.cuh. One launch after another. */
active proctype executor()
{
    byte value;
    bool leaving;
end:
    phase == LAUNCHED -> phase = RUNNING;

await_task:
    if
    :: !leaving && (dismissed_to_park || dismissed_by_watchdog) ->
        leaving = true;
        phase = DRAINING
    :: atomic { !leaving && spare_exits > 0 -> spare_exits--; leaving = true }
        phase = DRAINING
    :: leaving && gates_accepted == gates_retired -> goto depart
    :: sequence[head % RING] == head + 1 -> goto serve
    :: !leaving && resolved == COMMITS && runs[TASKS] == TASKS && head == tail && parks == 0 ->
end_idle:
        dismissed_to_park
    fi;
    goto await_task;

serve:
    value = argument[head % RING];
    if
    :: kind[head % RING] == COMPUTE ->
        atomic { runs[value]++; runs[TASKS]++; assert(runs[value] == 1) }
    :: kind[head % RING] == CHECKPOINT ->
        if
        :: cancelled[value]
        :: doorbell[value] ->
#ifdef FAULT_OPEN_EARLY
            open[value] = true;
#endif
            staged = memory;
            open[value] = true
        fi
    :: kind[head % RING] == APPEND ->
        if
        :: cancelled[value]
        :: else -> logged[value] = staged
        fi;
        gates_retired++
    :: else -> assert(false) /* a cell was read before it was written */
    fi;
    atomic { kind[head % RING] = 0; argument[head % RING] = 0; value = 0; head++ }
    goto await_task;

depart:
    /* No gate is left for the watchdog, whatever raced the exit. */
    atomic {
        do
        :: value < COMMITS -> assert(!OWED(value)); value++
        :: else -> break
        od;
        value = 0; leaving = false; phase = GONE
    }
    goto end
}

/* gates.c: trip. It may come however briefly the executor has been slow. */
active proctype watchdog()
{
    byte gate;
end:
    if
    :: atomic { !gates_lock && ((OWED(0) && doorbell[0]) ||
                                (OWED(COMMITS - 1) && doorbell[COMMITS - 1])) -> gates_lock = true }
    :: skip -> goto done /* or the executor is never that slow, and must manage without it */
    fi;
    do
    :: gate < COMMITS ->
        if
        :: OWED(gate) ->
#ifdef FAULT_OPEN_WITHOUT_VOIDING
            open[gate] = true
#else
            cancelled[gate] = true;
            open[gate] = true
#endif
        :: else
        fi;
        gate++
    :: else -> break
    od;
    atomic { dismissed_by_watchdog = true; gates_lock = false; gate = 0 }
done:
    skip
}

/* sealer.c: land. An epoch that is sealed holds the memory of exactly its own step. */
active proctype sealer()
{
    do
    :: resolved < COMMITS ->
        resolved < submitted;
        if
        :: is_inline[resolved] -> logged[resolved] -> assert(logged[resolved] == resolved + 1)
        :: else ->
            atomic {
                !gates_lock && (cancelled[resolved] || head >= end_of[resolved]) ->
                assert(cancelled[resolved] || logged[resolved] == resolved + 1);
                held[resolved] = false
            }
        fi;
        resolved++
    :: else -> break
    od
}

/* compute.c: another thread submits tasks, and waits until each has run. */
active proctype submitter()
{
    byte task, end;
    do
    :: task < TASKS ->
        tail - head < RING;
        push(1, COMPUTE, task, end);
        if
        :: end -> task++
        :: else
        fi
    :: else -> break
    od;
    head >= end;
    assert(runs[TASKS] == TASKS)
}

/* residence.c: executor_tend, for tasks that raced an exit. */
active proctype keeper()
{
#ifndef FAULT_NO_KEEPER
end:
    do
    :: atomic { MAY_LAUNCH && head < tail && !executor_lock -> launch() }
    od
#else
    skip
#endif
}

/* A third thread makes a call such as cuMemFree, which holds the context until the GPU is idle. */
active proctype waiting_call()
{
    byte count;
    do
    :: count < PARKS ->
        atomic { parks++; dismissed_to_park = true }
        context_lock = true;
        phase == GONE && len(stream) == 0;
        atomic { context_lock = false; parks--; count++ }
    :: else -> break
    od
}
