# Z = A × B, where a quarter of A is not zero.
problem:
  shape:
    dimensions: [M, N, K]
    data_spaces:
    - {name: A, projection: [[[M]], [[K]]]}
    - {name: B, projection: [[[N]], [[K]]]}
    - {name: Z, projection: [[[M]], [[N]]], read_write: true}
  instance:
    M: 128
    N: 128
    K: 64
    densities:
      A: {distribution: hypergeometric, density: 0.25}
