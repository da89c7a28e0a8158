sparse_optimizations:
  targets:
  - name: DRAM
    representation-format:
      data-spaces:
      - name: A
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
      - name: B
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
      - name: Z
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
    action-optimization:
    - type: skipping
      options:
      - target: A
        condition-on: [B, Z]
    - type: skipping
      options:
      - target: B
        condition-on: [A, Z]
    - type: skipping
      options:
      - target: Z
        condition-on: [A, B]
  - name: GLB
    representation-format:
      data-spaces:
      - name: A
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
      - name: B
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
      - name: Z
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
    action-optimization:
    - type: skipping
      options:
      - target: A
        condition-on: [B, Z]
    - type: skipping
      options:
      - target: B
        condition-on: [A, Z]
    - type: skipping
      options:
      - target: Z
        condition-on: [A, B]
  - name: RF
    representation-format:
      data-spaces:
      - name: A
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
      - name: B
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
      - name: Z
        rank-application-order: inner-to-outer
        ranks: [{format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: UOP}, {format: CP}]
    action-optimization:
    - type: skipping
      options:
      - target: A
        condition-on: [B, Z]
    - type: skipping
      options:
      - target: B
        condition-on: [A, Z]
    - type: skipping
      options:
      - target: Z
        condition-on: [A, B]
  - name: MAC
    compute-optimization:
    - {type: skipping}
