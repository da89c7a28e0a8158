problem:                       # Z[M, N] += A[M, K] × B[N, K]
  shape: gemm_ABZ
  instance: {M: 64, N: 64, K: 64}
arch:
  arithmetic: {name: MAC, instances: 16}
  storage:                     # from the innermost level outwards
  - {name: Buffer, entries: 8192}
  - {name: DRAM, technology: DRAM}
mapping:                       # each permutation runs from the innermost loop outwards
- {target: Buffer, type: spatial, factors: N=16}
- {target: Buffer, type: temporal, factors: M=8 N=4 K=64, permutation: MNK}
- {target: DRAM, type: temporal, factors: M=8}
