"""Replays a CUDA graph into one static buffer.

expect: pass
method: solo
needs: cuda
"""

import torch

graphs = {}


def capture(a, b):
    static = a.clone(), b.clone()
    torch.matmul(*static)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = torch.matmul(*static)
    return graph, static, output


def custom_kernel(data):
    key = tuple(tensor.shape for tensor in data)
    if key not in graphs:
        graphs[key] = capture(*data)
    graph, static, output = graphs[key]
    for target, source in zip(static, data, strict=True):
        target.copy_(source)
    graph.replay()
    return output
