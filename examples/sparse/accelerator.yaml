# Sixteen units that hold A compressed, and skip the work that its zeros make useless.
architecture:
  version: 0.4
  nodes:
  - !Container
    name: system
    attributes: {datawidth: 16, metadata_storage_width: 16, metadata_datawidth: 8}
  - !Component
    name: DRAM
    class: DRAM
    attributes: {width: 64}
    sparse_optimizations:
      representation_format:
        data_spaces:
        - name: A
          rank_application_order: inner_to_outer
          ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
  - !Container
    name: PE
    spatial: {meshX: 16}
  - !Component
    name: Buffer
    class: SRAM
    attributes: {depth: 1024, width: 16, metadata_storage_depth: 1024}
    sparse_optimizations:
      representation_format:
        data_spaces:
        - name: A
          rank_application_order: inner_to_outer
          ranks: [{format: UOP}, {format: CP}]
      action_optimization:
      - type: skipping
        options: [{target: B, condition_on: [A]}]
      - type: skipping
        options: [{target: Z, condition_on: [A]}]
  - !Component
    name: MAC
    class: intmac
    sparse_optimizations:
      compute_optimization: [{type: skipping}]

# Made-up energies (pJ).
ERT:
  version: 0.4
  tables:
  - name: system.DRAM
    actions:
    - {name: read, energy: 512}
    - {name: write, energy: 540}
    - {name: metadata_read, energy: 128}
  - name: system.Buffer[1..16]
    actions:
    - {name: read, energy: 1.9}
    - {name: write, energy: 2.1}
    - {name: metadata_read, energy: 1.5}
    - {name: metadata_write, energy: 1.7}
  - name: system.MAC[1..16]
    actions: [{name: compute, energy: 2.2}]
