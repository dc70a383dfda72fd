"""Makes NVIDIA's cuda-bindings look up the driver's functions. For lookups.sh."""

from cuda.bindings import driver

print("cuInit returned", int(driver.cuInit(0)[0]))
