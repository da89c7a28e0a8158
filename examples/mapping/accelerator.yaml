# A global buffer over an array of processing elements. Try `-D columns=8` or `-D BITS=8`.
variables:
  BITS: 16
architecture:
  version: 0.4
  nodes:
  - !Container
    name: system
    attributes: {datawidth: BITS}
  - !Component
    name: DRAM
    class: DRAM
    attributes: {width: 64, shared_bandwidth: 8}
  - !Component
    name: Global
    class: SRAM
    attributes: {depth: 64 * 1024 * 8 / width, width: 128, read_bandwidth: 32, write_bandwidth: 32}
  - !Container
    name: PE
    spatial: {meshX: {{ columns | default(16) }}, meshY: 12}
    constraints:
      spatial: {factors: [N=1]}
  - !Component
    name: Registers
    class: regfile
    attributes: {depth: 128, width: datawidth}
  - !Component
    name: MAC
    class: intmac
