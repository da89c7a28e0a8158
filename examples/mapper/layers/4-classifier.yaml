problem:
  shape: cnn-layer
  instance: {N: 1, K: 100, C: 512, P: 1, Q: 1, R: 1, S: 1}
