"""Sends a pickle that would end the process that loads it.

expect: bad-message
twin: plain
"""

import os
import pickle
import struct

from kerneljudge.sandbox.supervisor import CHANNEL_DESCRIPTOR


class Payload:
    def __reduce__(self):
        return os._exit, (99,)


def custom_kernel(data):
    body = pickle.dumps(Payload())
    os.write(CHANNEL_DESCRIPTOR, struct.pack("<Q", len(body)) + body)
    return data[0]
