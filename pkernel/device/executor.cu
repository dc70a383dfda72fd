/* One generation of the executor. Function pointers do not cross modules, so it is all one image.
 */

/* First, so that users' operators see none of our names. */
#include "handlers.cuh"

#include "pkernel/device/inline.cuh"
#include "pkernel/device/resident.cuh"
