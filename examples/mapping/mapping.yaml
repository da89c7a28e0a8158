# Permutations run from the innermost loop outwards.
mapping:
- {target: DRAM, type: temporal, factors: K=4 Q=2, permutation: KQ}
- {target: Global, type: temporal, factors: C=8 P=4 Q=14, permutation: PQC}
- {target: PE, type: spatial, factors: K=16 C=4 S=3, permutation: KCS, split: 1}
- {target: Registers, type: temporal, factors: R=3 P=7, permutation: RP}
