problem:
  shape: cnn-layer
  instance: {N: 1, K: 32, C: 3, P: 56, Q: 56, R: 3, S: 3, Wstride: 2, Hstride: 2}
