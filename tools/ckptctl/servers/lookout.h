/* Noticing a server that the program has started, and that so has no adapter. */
#ifndef CKPTCTL_LOOKOUT_H
#define CKPTCTL_LOOKOUT_H

/* Call it once, before the program starts. It only reads /proc, and lasts as long as ckptctl. */
void lookout_start(void);

#endif
