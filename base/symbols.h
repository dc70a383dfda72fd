/* Looking symbols up past any library that interposes dlsym, our own included. */
#ifndef BASE_SYMBOLS_H
#define BASE_SYMBOLS_H

/* libc's dlsym, for a handle from dlopen. */
void *symbol_find(void *library, const char *name);

#endif
