/* Usage: put STORE IDENTITY NAME. Appends standard input to that object, in one epoch. */
#include <concordia.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static char bytes[1 << 16];
    concordia_store *store;
    if (argc != 4)
        return 2;
    struct concordia_options options = {sizeof options, argv[1], .identity = argv[2]};
    if (concordia_open(&options, &store)) {
        fprintf(stderr, "put: %s\n", concordia_error());
        return 1;
    }
    for (size_t length = 1; length > 0;) {
        length = fread(bytes, 1, sizeof bytes, stdin);
        concordia_write(store, argv[3], CONCORDIA_APPEND, bytes, length);
    }
    concordia_commit(store, 0, NULL, 0, NULL);
    return concordia_close(store);
}
