/* Switching vLLM's KV connector on, by vLLM's own flag. */
#ifndef CKPTCTL_VLLM_H
#define CKPTCTL_VLLM_H

#include <stdbool.h>
#include <sys/types.h>

/* Adds the flag, or says why vLLM is unprotected. The word at `start` is the one that names it. */
int vllm_protect(char ***argv, size_t start);

/* Whether the process with this command line is known to run without our connector. */
bool vllm_lacks_connector(pid_t id, char *const *words);

#endif
