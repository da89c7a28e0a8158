mapping:
- {target: DRAM, type: temporal, factors: M=32, permutation: M}
- {target: PE, type: spatial, factors: N=16, permutation: N}
- {target: Buffer, type: temporal, factors: M=4 N=8 K=64, permutation: NKM}
