"""A user's values on their way to a worker."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from variants.model import shipping

IN_A_WORKER = """import pickle, sys
large, small = pickle.load(sys.stdin.buffer).value
print(large.sum(), large.flags.writeable, small.sum(), small.flags.writeable)"""


def test_a_large_array_is_mapped_and_threads_send_the_same_file(monkeypatch):
    monkeypatch.setattr(shipping, "MAPPED_BYTES", 1000)
    shipped = shipping.Shipped([np.arange(1001), np.arange(5)])
    with ThreadPoolExecutor(8) as threads:
        (message,) = set(threads.map(pickle.dumps, [shipped] * 8))
    printed = subprocess.check_output([sys.executable, "-c", IN_A_WORKER], input=message)
    assert printed == b"500500 False 10 True\n"
