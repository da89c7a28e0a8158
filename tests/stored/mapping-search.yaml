arch:
  arithmetic: {name: MAC, instances: 2}
  storage:
  - {name: Buffer, instances: 1, entries: 16}
  - {name: DRAM, technology: DRAM, instances: 1}
problem:
  shape: gemm_ABZ
  instance: {M: 4, N: 2, K: 6}
constraints:
- {target: Buffer, type: temporal, factors: K<=3, permutation: K}
- {target: Buffer, type: spatial, factors: K=1}
mapper:
  optimization_metrics: [energy, delay]
