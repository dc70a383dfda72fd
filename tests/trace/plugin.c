/* A library that lets the test act under the loader's lock. */
void while_constructing(void);

__attribute__((constructor)) static void construct(void)
{
    while_constructing();
}
