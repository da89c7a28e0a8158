# A 128 × 128 array with a register file in each unit, under a buffer of 4 Mi words.
architecture:
  version: 0.3
  subtree:
  - name: System
    local:
    - name: DRAM
      class: DRAM
      attributes: {word_bits: 16, width: 16, vector_access_energy: 112, shared_bandwidth: 256}
    subtree:
    - name: Chip
      local:
      - name: Global
        class: SRAM
        attributes:
          word_bits: 16
          width: 16
          depth: 4194304
          vector_access_energy: 12
          read_bandwidth: 1024
          write_bandwidth: 1024
      subtree:
      - name: PE[0..16383]
        local:
        - name: Registers
          class: regfile
          attributes: {word_bits: 16, width: 16, depth: 64, meshX: 128, vector_access_energy: 0.1}
        - name: MAC
          class: intmac
          attributes: {energy: 0.4, meshX: 128}
