arch:
  arithmetic: {name: MAC, energy: 1}
  storage:
  - {name: Buffer, entries: 40, vector_access_energy: 0}
  - {name: DRAM, technology: DRAM, vector_access_energy: 100}
workload:
  iteration_space_shape: {m: 0 <= m < 8, k: 0 <= k < 2}
  rank_sizes: {N: 6}
  bits_per_value: {All - Intermediates: 8, Other: 16}
  einsums:
  - A[m, n] = X[m, k] * W[k, n]
  - name: Down
    tensor_accesses:
    - {name: A, projection: [m, n]}
    - {name: V, projection: {N: n, K: k}}
    - {name: Y, projection: [m, k], output: true}
