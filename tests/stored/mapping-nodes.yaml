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
ERT:
  version: 0.4
  tables:
  - name: system.DRAM
    actions: [{name: read, energy: 512}, {name: write, energy: 540}]
  - name: system.Global
    actions: [{name: read, energy: 38}, {name: write, energy: 41}, {name: leak, energy: 0.02}]
  - name: system.Registers[1..192]
    actions: [{name: read, energy: 0.6}, {name: write, energy: 0.7}, {name: leak, energy: 0.0001}]
  - name: system.MAC[1..192]
    actions: [{name: compute, energy: 2.2}]
ART:
  version: 0.4
  tables:
  - {name: system.Global, area: 380000}
  - {name: "system.Registers[1..192]", area: 1600}
  - {name: "system.MAC[1..192]", area: 1200}
problem:
  shape: cnn-layer
  instance: {N: 1, K: 64, C: 32, P: 28, Q: 28, R: 3, S: 3}
mapping:
- {target: DRAM, type: temporal, factors: K=4 Q=2, permutation: KQ}
- {target: Global, type: temporal, factors: C=8 P=4 Q=14, permutation: PQC}
- {target: PE, type: spatial, factors: K=16 C=4 S=3, permutation: KCS, split: 1}
- {target: Registers, type: temporal, factors: R=3 P=7, permutation: RP}
