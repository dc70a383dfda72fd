"""How the clients check and print what the device computed."""

import hashlib

import numpy as np


def report(name, found, expected, tolerance=0):
    """Fails unless the two agree. The digest lets two runs be compared bit for bit."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=name)
    print(name, hashlib.sha256(found.tobytes()).hexdigest()[:16])
