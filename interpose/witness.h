/* The hooks' side of ckpt/witness.h. */
#ifndef INTERPOSE_WITNESS_H
#define INTERPOSE_WITNESS_H

/* When the hooks are attached. May be repeated. */
void witness_introduce(void);

#endif
