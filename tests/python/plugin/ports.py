"""Loopback ports for servers that come and go."""

import random
import socket

# Below those that the kernel hands out, which any connection may take while a server is down.
PORTS = range(12000, 20000)
claims = []


def free_port():
    """No other test gets it, for as long as this process lives."""
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0concordia-test-port-{port}")
            with socket.socket() as trial:
                trial.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            claims.append(claim)
            return port
    raise OSError(f"no port is free in {PORTS}")
