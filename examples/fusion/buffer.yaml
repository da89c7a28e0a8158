# One buffer between DRAM and a multiplier: enough to ask how much traffic fusion saves.
architecture:
  version: 0.3
  subtree:
  - name: System
    local:
    - {name: DRAM, class: DRAM, attributes: {word_bits: 16, width: 16, vector_access_energy: 112}}
    - {name: Global, class: SRAM, attributes: {word_bits: 16, width: 16, depth: 262144, vector_access_energy: 1}}
    - {name: MAC, class: intmac, attributes: {energy: 0.4}}
