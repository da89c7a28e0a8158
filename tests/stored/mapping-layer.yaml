problem:
  shape: gemm_ABZ
  instance: {M: 2, N: 2, K: 3}
