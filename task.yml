files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: task.py, source: task.py}
  - {name: utils.py, source: utils.py}
  - {name: reference.py, source: reference.py}
  - {name: eval.py, source: eval.py}

lang: py

config:
  main: eval.py

description: |
  NVFP4 block-scaled grouped GEMM. For each of g groups, compute C = A B^T.

  `data` is a list with one tuple (a, b, a_scales, b_scales, c) for each group:

      a         [m, k / 2]   torch.float4_e2m1fn_x2
      b         [n, k / 2]   torch.float4_e2m1fn_x2
      a_scales  [m, k / 16]  torch.float8_e4m3fn
      b_scales  [n, k / 16]  torch.float8_e4m3fn
      c         [m, n]       torch.float16, a buffer for the result

  Every tensor is contiguous, row-major and aligned to at least 16 bytes. A byte of a or b holds
  two e2m1 values, the even k in its low nibble. A[i, j] is value j of row i of a, times
  a_scales[i, j // 16]; B is likewise. m, n and k differ between groups: m and n are any positive
  integers, and k is a multiple of 16, at most 32768.

  Return a list of the g results, in the buffers c or in tensors of your own. Each value must be
  within 0.002 + 0.002 * |expected| of the reference, so accumulate in fp32.

  The score is the geometric mean of the benchmark times.

templates:
  Triton: submission.py

tests:
  - {m: [96, 128], n: [128, 256], k: [256, 512], g: 2, seed: 1111}
  - {m: [128], n: [256], k: [1024], g: 1, seed: 1112}
  - {m: [40, 76, 168], n: [256, 384, 128], k: [512, 256, 768], g: 3, seed: 1113}
  - {m: [192, 320], n: [384, 512], k: [1536, 256], g: 2, seed: 1114}
  - {m: [8, 72], n: [128, 384], k: [7168, 4096], g: 2, seed: 1115}
  - m: [80, 176, 128, 72, 64, 248, 96, 160]
    n: [256, 256, 256, 256, 256, 256, 256, 256]
    k: [512, 512, 512, 512, 512, 512, 512, 512]
    g: 8
    seed: 1116
  - {m: [1], n: [1], k: [16], g: 1, seed: 1117}
  - {m: [1, 67], n: [130, 57], k: [16, 208], g: 2, seed: 1118}
  - {m: [129, 63, 255, 2], n: [127, 257, 8, 300], k: [144, 48, 1040, 272], g: 4, seed: 1119}
  - m: [3, 17, 33, 64, 65, 5, 100, 31, 12, 130]
    n: [40, 64, 72, 129, 16, 200, 96, 33, 256, 24]
    k: [32, 64, 80, 128, 256, 96, 400, 16, 176, 512]
    g: 10
    seed: 1120

benchmarks:
  - m: [80, 176, 128, 72, 64, 248, 96, 160]
    n: [4096, 4096, 4096, 4096, 4096, 4096, 4096, 4096]
    k: [7168, 7168, 7168, 7168, 7168, 7168, 7168, 7168]
    g: 8
    seed: 2111
  - m: [40, 76, 168, 72, 164, 148, 196, 160]
    n: [7168, 7168, 7168, 7168, 7168, 7168, 7168, 7168]
    k: [2048, 2048, 2048, 2048, 2048, 2048, 2048, 2048]
    g: 8
    seed: 2112
  - {m: [192, 320], n: [3072, 3072], k: [4096, 4096], g: 2, seed: 2113}
  - {m: [128, 384], n: [4096, 4096], k: [1536, 1536], g: 2, seed: 2114}

ranking_by: geom
