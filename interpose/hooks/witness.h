/* The hooks' side of ckpt/witness.h. */
#ifndef INTERPOSE_HOOKS_WITNESS_H
#define INTERPOSE_HOOKS_WITNESS_H

/* When the hooks are attached. May be repeated. */
void witness_introduce(void);

#endif
