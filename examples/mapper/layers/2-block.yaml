problem:
  shape: cnn-layer
  instance: {N: 1, K: 32, C: 32, P: 28, Q: 28, R: 3, S: 3}
