# accelerator.yaml with a technology node and a compound class, so that it needs no tables.
variables:
  KIB: 64
architecture:
  version: 0.4
  nodes:
  - !Container
    name: system
    attributes: {technology: 45nm, global_cycle_seconds: 1e-9, datawidth: 16}
  - !Component
    name: DRAM
    class: DRAM
    attributes: {type: LPDDR4, width: 64, shared_bandwidth: 8}
  - !Component
    name: Global
    class: storage
    subclass: addressed_buffer
    attributes: {depth: KIB * 1024 * 8 / width, width: 128}
  - !Container
    name: PE
    spatial: {meshX: 16, meshY: 12}
  - !Component
    name: Registers
    class: SRAM
    attributes: {depth: 128, width: datawidth}
  - !Component
    name: MAC
    class: intmac

components:
  version: 0.4
  classes:
  - name: addressed_buffer
    attributes: {width: must_specify, depth: must_specify}
    subcomponents:
    - {name: cells, class: SRAM, attributes: {width: width, depth: depth}}
    - {name: address, class: intadder, attributes: {width: ceil(log2(depth))}}
    actions:
    - name: read
      subcomponents: [{name: cells, actions: [{name: read}]}, {name: address, actions: [{name: add}]}]
    - name: write
      subcomponents: [{name: cells, actions: [{name: write}]}, {name: address, actions: [{name: add}]}]
    - name: leak
      subcomponents: [{name: cells, actions: [{name: leak}]}]
