architecture:
  version: 0.3
  subtree:
  - name: System
    local:
    - {name: DRAM, class: DRAM, attributes: {word-bits: 16, block-size: 4, width: 64}}
    subtree:
    - name: PE[0..1]
      local:
      - {name: RF, class: regfile, attributes: {word-bits: 16, width: 16, depth: 128}}
      - {name: MAC, class: intmac, attributes: {datawidth: 16}}
problem:
  shape: cnn-layer
  instance: {N: 1, K: 2, C: 2, P: 4, Q: 4, R: 3, S: 3, Wstride: 2}
mapping:
- {target: RF, type: temporal, factors: R3 S3, permutation: RS}
- {target: DRAM, type: spatial, factors: K2, permutation: K, split: 1}
- {target: DRAM, type: temporal, factors: C2 P4 Q4, permutation: CPQ}
