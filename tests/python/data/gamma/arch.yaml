architecture:
  version: 0.3
  subtree:
  - name: System
    local:
    - {name: DRAM, class: DRAM, attributes: {width: 64, word-bits: 16, block-size: 4}}
    subtree:
    - name: Chip
      local:
      - {name: Shared, class: SRAM, attributes: {depth: 512, width: 64, word-bits: 16, block-size: 4}}
      subtree:
      - name: Array
        local:
        - {name: "RegisterFile[0..7]", class: SRAM, attributes: {depth: 64, width: 16, word-bits: 16}}
        - {name: "MACC[0..15]", class: intmac, attributes: {datawidth: 16}}
