files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: reference.py, source: reference.py}
  - {name: utils.py, source: ../../utils.py}
  - {name: eval.py, source: ../../eval.py}

lang: py

config:
  main: eval.py

description: |
  Compute alpha * x + y.

  `data` is the tuple (alpha, x, y, out) of contiguous float32 tensors, each aligned to at least
  16 bytes. alpha has shape [1]; x, y and out have shape [size], for any size from 1 to 2^30.
  Return the result, in the buffer out or in a tensor of your own.

templates:
  Python: submission.py
  Triton: submission_triton.py
  CuteDSL: submission_cute.py
  CUDA: submission_cuda.py

tests:
  - {size: 1, seed: 101}
  - {size: 1023, seed: 102}
  - {size: 4096, seed: 103}
  - {size: 100003, seed: 104}

benchmarks:
  - {size: 1048576, seed: 201}
  - {size: 16777216, seed: 202}

ranking_by: geom
