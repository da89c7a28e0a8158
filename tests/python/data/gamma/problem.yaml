problem:
  shape:
    dimensions: [N, M, C, P, Q, R, S]
    data-spaces:
    - {name: Weights, projection: [[[C]], [[M]], [[R]], [[S]]]}
    - {name: Inputs, projection: [[[N]], [[C]], [[R], [P]], [[S], [Q]]]}
    - {name: Outputs, projection: [[[N]], [[M]], [[Q]], [[P]]], read-write: true}
  instance: {N: 1, M: 8, C: 4, P: 6, Q: 6, R: 3, S: 3}
