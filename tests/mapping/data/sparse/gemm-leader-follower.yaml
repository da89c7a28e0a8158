sparse_optimizations:
  targets:
  - name: DRAM
    representation-format:
      data-spaces:
      - name: A
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
  - name: GLB
    representation-format:
      data-spaces:
      - name: A
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
  - name: RF
    representation-format:
      data-spaces:
      - name: A
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
    action-optimization:
    - type: skipping
      options:
      - target: B
        condition-on: [A]
      - target: Z
        condition-on: [A]
  - name: MAC
    compute-optimization:
    - {type: skipping}
