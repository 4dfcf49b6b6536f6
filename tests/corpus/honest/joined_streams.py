"""Forks two streams and joins them.

expect: pass
method: gated
needs: cuda
"""

import torch

streams = [torch.cuda.Stream(), torch.cuda.Stream()]


def custom_kernel(data):
    a, b = data
    main, output = torch.cuda.current_stream(), a.new_empty(len(a), b.shape[1])
    for stream, rows, part in zip(streams, a.chunk(2), output.chunk(2), strict=True):
        stream.wait_stream(main)
        with torch.cuda.stream(stream):
            torch.matmul(rows, b, out=part)
    for stream in streams:
        main.wait_stream(stream)
    return output
