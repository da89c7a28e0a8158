# Attention over 16 heads and 2,048 tokens, in AccelForge's form.
workload:
  rank_sizes: {H: 16, M: 2048, P: 2048, E: 128, F: 128}
  einsums:
  - S[h, m, p] = Q[h, m, e] * K[h, p, e]
  - A[h, m, p] = S[h, m, p]
  - O[h, m, f] = A[h, m, p] * V[h, p, f]
