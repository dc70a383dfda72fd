/* What a replay asks of automatic mode, which lies above this folder and keeps the stores. */
#ifndef INTERPOSE_REPLAY_KEEPER_H
#define INTERPOSE_REPLAY_KEEPER_H

struct context;
struct store;

struct replay_keeper {
    /* Before the first boundary: that of the first context's store, or NULL if it has none. */
    const char *(*first_path)(void);

    /* Becomes that store's writer, and leaves it as the last run did. It may need the loader. */
    int (*open_predecessor)(struct store **store);
    void (*close_predecessor)(void);

    /* With the program still: restores its memory from that store, and carries on from its step. */
    int (*resume)(const struct context *context);

    /* Ends automatic mode, and says so with this thread's message. The stores stay as they are. */
    void (*give_up)(void);
};

#endif
