// Draws parameters and returns from either model, written straight from its definition with
// dense matrices. It shares nothing with the samplers, so that it can check them.
functions {
  /**
   * A positive draw. spec is the family (1 normal, 2 Cauchy, 3 gamma, 4 inverse gamma,
   * 5 lognormal, 6 fixed at the first argument) and its two arguments.
   */
  real positive_rng(vector spec) {
    real x = 0;
    while (x <= 0) {
      if (spec[1] == 1) {
        x = normal_rng(spec[2], spec[3]);
      } else if (spec[1] == 2) {
        x = cauchy_rng(spec[2], spec[3]);
      } else if (spec[1] == 3) {
        x = gamma_rng(spec[2], spec[3]);
      } else if (spec[1] == 4) {
        x = inv_gamma_rng(spec[2], spec[3]);
      } else if (spec[1] == 5) {
        x = lognormal_rng(spec[2], spec[3]);
      } else {
        x = spec[2];
      }
    }
    return x;
  }
}
data {
  int<lower=0, upper=1> robust;       // 0 for gp
  int<lower=1> N;                     // weeks
  int<lower=1> A;                     // currencies
  int<lower=1> B;                     // factors
  array[N] matrix[A, B] X;
  array[N] matrix[A, A] C;
  array[N] int time;                  // each week's place on the Gaussian processes' clock
  array[B] vector[3] alpha_prior;
  array[B] vector[3] sigma_prior;
  array[B] vector[3] length_scale_prior;
  real<lower=0> lkj_shape;            // gp only
  vector[3] tail_prior;               // robust only
  vector[3] noise_scale_prior;        // robust only
}
generated quantities {
  vector[B] alpha;
  vector[B] sigma;
  vector[B] length_scale;
  matrix[B, B] correlation = lkj_corr_rng(B, lkj_shape);
  real dof = 3 + positive_rng(tail_prior);
  real noise_scale = positive_rng(noise_scale_prior);
  array[N] vector[A] y;
  {
    matrix[N, B] f;
    vector[B] lasting;
    for (b in 1 : B) {
      alpha[b] = positive_rng(alpha_prior[b]);
      sigma[b] = positive_rng(sigma_prior[b]);
      length_scale[b] = positive_rng(length_scale_prior[b]);
      lasting[b] = normal_rng(0, sigma[b]);
      matrix[N, N] kernel;
      for (i in 1 : N) {
        for (j in 1 : N) {
          real gap = abs(time[i] - time[j]) / length_scale[b];
          kernel[i, j] = robust ? exp(-gap) : exp(-0.5 * square(gap));
        }
      }
      f[ : , b] = alpha[b] * multi_normal_rng(rep_vector(0, N), add_diag(kernel, 1e-9));
    }
    for (n in 1 : N) {
      if (robust) {
        y[n] = multi_student_t_rng(dof, X[n] * (lasting + f[n]'), square(noise_scale) * C[n]);
      } else {
        vector[B] e = sigma .* multi_normal_rng(rep_vector(0, B), correlation);
        y[n] = multi_normal_rng(X[n] * (f[n]' + e), C[n]);
      }
    }
  }
}
