/* Stands in for a server of any name: writes a dot once it runs, and waits to be ended. */
#include <unistd.h>

int main(void)
{
    alarm(600); /* in case the test has failed */
    return write(STDOUT_FILENO, ".", 1) == 1 ? pause() : 1;
}
