# One matrix product, as Timeloop states a layer.
problem:
  shape: gemm_ABZ
  instance: {M: 2048, N: 2048, K: 512}
