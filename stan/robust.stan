// The production model's betas. Each is a lasting part plus a Gaussian process with an exponential
// kernel, which moves once a quarter. Noise is Student-t, so a wild week counts for little. There
// is no weekly shock to beta: the noise's covariance already holds that variance.
functions {
  #include functions/priors.stan
  #include functions/autoregression.stan
  #include functions/weekly_student.stan
}
data {
  int<lower=1> N;                                 // weeks
  int<lower=1> Q;                                 // quarters
  int<lower=1> W;                                 // weeks in a quarter
  int<lower=1> A;                                 // currencies
  int<lower=1> B;                                 // factors
  array[N] int<lower=1, upper=Q> quarter;         // in order, with at most W weeks each
  vector[N] distance_at_zero;                     // y' C^-1 y
  matrix[N, B] score;                             // X' C^-1 y
  array[N] matrix[B, B] precision;                // X' C^-1 X
  vector<lower=0>[N] returns;                     // how many each week has
  vector<lower=0>[A] weeks_with;                  // how many weeks have 1, 2, ... returns
  vector[3] alpha_prior;
  vector[3] sigma_prior;
  vector[3] length_scale_prior;
  vector[3] tail_prior;
  vector[3] noise_scale_prior;
}
transformed data {
  // A week's squared Mahalanobis distance (y - X beta)' C^-1 (y - X beta) is linear in K terms:
  // its quarter's betas, and their products. Term k is (left * beta)[k] * (right * beta + plain)[k].
  int K = B + choose(B + 1, 2);
  matrix[K, B] left = rep_matrix(0, K, B);
  matrix[K, B] right = rep_matrix(0, K, B);
  matrix[K, Q] plain = append_row(rep_matrix(1, B, Q), rep_matrix(0, K - B, Q));
  matrix[K, N] slope;
  left[1 : B] = identity_matrix(B);
  slope[1 : B] = -2 * score';
  for (i in 1 : B) {
    for (j in 1 : i) {
      int k = B + (i * (i - 1)) %/% 2 + j;
      left[k, i] = 1;
      right[k, j] = 1;
      slope[k] = (i == j ? 1 : 2) * to_row_vector(precision[ : , i, j]);
    }
  }

  // The weeks, by their place in a quarter and then by quarter. An empty place adds nothing.
  array[W] matrix[K, Q] slopes = rep_array(rep_matrix(0, K, Q), W);
  array[W] row_vector[Q] at_zero = rep_array(zeros_row_vector(Q), W);
  array[W] row_vector[Q] counts = at_zero;
  for (n in 1 : N) {
    int w = n % W + 1;
    slopes[w, : , quarter[n]] = slope[ : , n];
    at_zero[w, quarter[n]] = distance_at_zero[n];
    counts[w, quarter[n]] = returns[n];
  }
}
parameters {
  // Softplus scales: like a log near zero, but without its steep wall on the right.
  vector[B] root_alpha;
  vector[B] root_sigma;
  vector<lower=0>[B] length_scale;
  real<lower=3> dof;
  real<lower=0> noise_scale;
  vector[B] z_lasting;
  matrix[B, Q] z;
}
transformed parameters {
  vector[B] alpha = 0.02 * log1p_exp(root_alpha);
  vector[B] sigma = 0.04 * log1p_exp(root_sigma);
}
model {
  vector[B] persistence = exp(-W ./ length_scale);
  matrix[B, Q] beta = autoregression(z, alpha, persistence)
                      + (sigma .* z_lasting) * ones_row_vector(Q);
  matrix[K, Q] terms = (left * beta) .* (right * beta + plain);
  target += weekly_student_kernel(terms, slopes, at_zero, counts, weeks_with, dof, noise_scale);

  to_vector(z) ~ std_normal();
  z_lasting ~ std_normal();
  target += sum(log_inv_logit(root_alpha)) + sum(log_inv_logit(root_sigma));   // Jacobian
  alpha ~ chosen(alpha_prior);
  sigma ~ chosen(sigma_prior);
  length_scale ~ chosen(length_scale_prior);
  [dof - 3]' ~ chosen(tail_prior);
  [noise_scale]' ~ chosen(noise_scale_prior);
}
