"""axpy in inline CUDA.

Including torch's headers would take most of a minute to compile, so the extension has a C interface
and is called through ctypes.
"""

import ctypes

import torch
from torch.utils.cpp_extension import load_inline

from task import input_t, output_t

SOURCE = r"""
#include <cuda_runtime.h>

constexpr int kThreads = 256;

__global__ void axpy(const float* __restrict__ alpha, const float* __restrict__ x,
                     const float* __restrict__ y, float* __restrict__ out, int size) {
  const int first = 4 * (blockIdx.x * kThreads + threadIdx.x);
  const float a = *alpha;
  if (first + 4 <= size) {
    const float4 u = *reinterpret_cast<const float4*>(x + first);
    const float4 v = *reinterpret_cast<const float4*>(y + first);
    *reinterpret_cast<float4*>(out + first) =
        make_float4(a * u.x + v.x, a * u.y + v.y, a * u.z + v.z, a * u.w + v.w);
  } else {
    for (int i = first; i < size; ++i) out[i] = a * x[i] + y[i];
  }
}

// Returns null, or the reason why the launch failed.
extern "C" const char* launch_axpy(const float* alpha, const float* x, const float* y, float* out,
                                   int size, cudaStream_t stream) {
  const int blocks = (size + 4 * kThreads - 1) / (4 * kThreads);
  axpy<<<blocks, kThreads, 0, stream>>>(alpha, x, y, out, size);
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
"""

_library_path = load_inline(
    name="axpy_cuda",
    cpp_sources="",
    cuda_sources=SOURCE,
    is_python_module=False,
    no_implicit_headers=True,
)
_launch = ctypes.CDLL(_library_path).launch_axpy
_launch.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_int, ctypes.c_void_p]
_launch.restype = ctypes.c_char_p


def custom_kernel(data: input_t) -> output_t:
    out = data[-1]
    pointers = [tensor.data_ptr() for tensor in data]
    if error := _launch(*pointers, out.numel(), torch.cuda.current_stream().cuda_stream):
        raise RuntimeError(f"the axpy launch failed: {error.decode()}")
    return out
