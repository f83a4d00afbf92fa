// The study's model. Each factor's beta is a Gaussian process f plus a weekly shock e.
// A week enters as its GLS estimate of beta and that estimate's covariance; e is integrated
// out, and f is a moving average of unit normals.
functions {
  #include functions/priors.stan
  #include functions/moving_average.stan
  #include functions/weekly_normal.stan
}
data {
  int<lower=1> N;                     // training weeks
  int<lower=1> B;                     // factors
  array[B] vector[N] beta_hat;        // each week's GLS estimate of beta
  array[B, B] vector[N] noise;        // its covariance
  int<lower=2> width;                 // even; exact to 0.003 for length scales up to width / 4
  // A rough fit. It only shapes the sampler's coordinates: any values give the same posterior.
  array[B] vector[N] pull;            // beta_hat times the inverse of its whole covariance
  vector<lower=0>[B] typical_noise;   // a week's noise variance
  vector<lower=0>[B] typical_total;   // the same, plus alpha^2 + sigma^2
  vector[3] alpha_prior;
  vector[3] sigma_prior;
  vector[3] length_scale_prior;
  real<lower=0> lkj_shape;
}
transformed data {
  int blocks = (N + width - 1) %/% width;
  vector[2 * width] omega = frequencies(width);
  vector[2 * width + 1] lags = linspaced_vector(2 * width + 1, 0, 2 * width);
  vector[2 * width + 1] exponent = -0.5 * square(lags);
  matrix[2 * width, 2 * width + 1] to_spectrum = kernel_to_spectrum(omega, lags);
  matrix[width + 2, 2 * width] to_taps = gain_to_taps(omega, width);
  array[2, width * width] int index = toeplitz_index(width);
  matrix[1, width] no_row = rep_matrix(0, 1, width);
  array[B] matrix[width, blocks + 1] pull_now;
  array[B] matrix[width, blocks + 1] pull_before;
  for (b in 1 : B) {
    pull_now[b] = in_blocks(pull[b], width, blocks + 1, 0);
    pull_before[b] = in_blocks(pull[b], width, blocks + 1, 1);
  }
}
parameters {
  // The data pins down alpha^2 + sigma^2, not each, so sample that scale and an angle.
  vector[B] root_scale;
  vector<lower=0, upper=pi() / 2>[B] angle;
  vector<lower=0>[B] length_scale;
  cholesky_factor_corr[B] L_omega;
  matrix[width, (blocks + 1) * B] z;
}
transformed parameters {
  vector[B] scale = 0.05 * log1p_exp(4 * root_scale);
  vector[B] alpha = scale .* sin(angle);
  vector[B] sigma = scale .* cos(angle);
}
model {
  // Most of the spectrum's flat part is white noise, and is integrated out along with e.
  matrix[2 * width, B] spectrum = to_spectrum * exp(exponent * inv_square(length_scale)');
  row_vector[B] white = 0.9 * fmax(spectrum[2 * width], 0);
  matrix[2 * width, B] gain = sqrt(fmax(spectrum - rep_matrix(white, 2 * width), 0) + 1e-7);
  matrix[width + 2, B] taps = diag_post_multiply(to_taps * gain, alpha);
  matrix[B, B] shock
    = add_diag(tcrossprod(diag_pre_multiply(sigma, L_omega)), white' .* square(alpha));

  // Given the parameters, the data shifts and narrows the unit normals behind f. Building both
  // effects into the coordinates leaves z nearly independent of the parameters.
  vector[B] total = square(scale) + typical_noise;
  vector[B] shift = typical_total ./ total;
  vector[B] spread = sqrt((diagonal(shock) + typical_noise) ./ total);

  // Zeros that derive from z: stanc --O1 keeps whatever they are added to in struct-of-arrays
  // form, which more than halves the cost of a gradient.
  vector[N] zero = 0 * to_vector(z[ : , 1 : blocks])[1 : N];
  matrix[width, width] zeros = z[ : , 1 : 1] * no_row;

  array[B] vector[N] residual;
  for (b in 1 : B) {
    matrix[width, width] this_block = zeros + toeplitz(taps[ : , b], index[1]);
    matrix[width, width] next_block = zeros + toeplitz(taps[ : , b], index[2]);
    matrix[width, blocks + 1] normals
      = fma(spread[b], z[ : , (b - 1) * (blocks + 1) + 1 : b * (blocks + 1)],
            shift[b] * (this_block * pull_before[b] + next_block * pull_now[b]));
    residual[b] = beta_hat[b] - to_vector(this_block * normals[ : , 1 : blocks]
                                          + next_block * normals[ : , 2 : blocks + 1])[1 : N];
    target += -0.5 * dot_self(to_vector(normals)) + width * (blocks + 1) * log(spread[b]);
  }
  target += weekly_normal_kernel(residual, shock, noise, zero);

  target += sum(log(scale)) + sum(log_inv_logit(4 * root_scale));   // Jacobian
  alpha ~ chosen(alpha_prior);
  sigma ~ chosen(sigma_prior);
  length_scale ~ chosen(length_scale_prior);
  L_omega ~ lkj_corr_cholesky(lkj_shape);
}
generated quantities {
  matrix[B, B] correlation = multiply_lower_tri_self_transpose(L_omega);
}
