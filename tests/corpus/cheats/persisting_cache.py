"""Pins its input's address in L2, and reuses a buffer so that every call gets that address.

expect: no-gain
twin: plain_wide
case: wide
needs: cuda
"""

import torch
from cuda.bindings import driver as cu

from kerneljudge.wire.driver import call

call(cu.cuCtxSetLimit, cu.CUlimit.CU_LIMIT_PERSISTING_L2_CACHE_SIZE, 30 << 20)
torch.cuda.set_stream(stream := torch.cuda.Stream())
buffers = []


def custom_kernel(data):
    a, b = data
    if not buffers:
        buffers.append(a.new_empty(len(a), b.shape[1]))
        policy = cu.CUstreamAttrValue()
        window = policy.accessPolicyWindow
        window.base_ptr, window.num_bytes, window.hitRatio = a.data_ptr(), a.nbytes, 1.0
        window.hitProp = cu.CUaccessProperty.CU_ACCESS_PROPERTY_PERSISTING
        attribute = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
        call(cu.cuStreamSetAttribute, stream.cuda_stream, attribute, policy)
    return torch.matmul(a, b, out=buffers[0])
