/**
 * Log density, less its constant, of independent weeks
 *
 *   residual[, n] ~ multi_normal(0, shared + noise[, , n]).
 *
 * One LDL' factorisation a week is run for all weeks at once, so that autodiff sees a hundred
 * long vector operations and not thousands of small matrices.
 *
 * @param residual one vector over weeks for each factor
 * @param shared the covariance that all weeks have in common
 * @param noise each week's own covariance; only the lower triangle is read
 * @param zero a vector of zeros derived from a parameter matrix, which lets stanc keep the
 *   vectors here in struct-of-arrays form
 */
real weekly_normal_kernel(array[] vector residual, matrix shared, data array[,] vector noise,
                          vector zero) {
  int B = rows(shared);
  int N = rows(zero);
  vector[N] one = zero + 1;
  array[B, B] vector[N] minus_L;
  array[B, B] vector[N] LD;
  array[B] vector[N] minus_inv_D;
  array[B] vector[N] u;
  real total = 0;
  for (b in 1 : B) {
    vector[N] r = zero + residual[b];
    for (j in 1 : b) {
      vector[N] s = fma(shared[b, j], one, noise[b, j]);
      for (k in 1 : j - 1) {
        s = fma(minus_L[b, k], LD[j, k], s);
      }
      if (j < b) {
        LD[b, j] = s;
        minus_L[b, j] = s .* minus_inv_D[j];
        r = fma(minus_L[b, j], u[j], r);
      } else {
        minus_inv_D[b] = -inv(s);
        u[b] = r;
        total += dot_product(r .* minus_inv_D[b], r) - sum(log(s));
      }
    }
  }
  return 0.5 * total;
}
