"""Sets torch's allocator up as trainers do.

expect: pass
copied: no
needs: cuda
"""

import torch

torch.cuda.memory._set_allocator_settings("expandable_segments:True")
WEIGHTS = torch.ones(1 << 20, device="cuda")  # leaves room in such a segment


def custom_kernel(data):
    return data[0] @ data[1]
