arch:
  arithmetic: {name: MAC, instances: 4, meshX: 2, word-bits: 16, energy: 0.5}
  storage:
  - {name: Buffer, instances: 1, entries: 256, block-size: 2, word-bits: 16, read_bandwidth: 8}
  - {name: DRAM, technology: DRAM, instances: 1, word-bits: 16, block-size: 4}
problem:
  shape:
    name: GEMM
    dimensions: [M, N, K]
    data-spaces:
    - {name: A, projection: [[[M]], [[K]]]}
    - {name: B, projection: [[[K]], [[N]]]}
    - {name: Z, projection: [[[M]], [[N]]], read-write: true}
  instance: {M: 8, N: 4, K: 6}
mapping:
- {target: Buffer, type: spatial, factors: M=2 N=2 K=1, permutation: MNK, split: 1}
- {target: Buffer, type: temporal, factors: M=2 N=2 K=3, permutation: KMN}
- {target: Buffer, type: datatype, keep: [A, Z], bypass: [B]}
- {target: DRAM, type: temporal, factors: M=2 N=1 K=2, permutation: MKN}
