/**
 * Stationary first-order autoregressions, one to a row, from unit normals.
 *
 * Each pass doubles how far back the sums reach, so that autodiff sees a few whole-matrix
 * operations and not one for each column.
 *
 * @param z the unit normals, with a column for each period
 * @param sd each row's stationary sd
 * @param persistence each row's correlation between neighbouring periods
 */
matrix autoregression(matrix z, vector sd, vector persistence) {
  int Q = cols(z);
  row_vector[Q] first = one_hot_row_vector(Q, 1);
  matrix[rows(z), Q] f
    = z .* (sd * first + (sd .* sqrt(1 - square(persistence))) * (1 - first));
  vector[rows(z)] decay = persistence;
  int lag = 1;
  while (lag < Q) {
    f[ : , lag + 1 : Q] += diag_pre_multiply(decay, f[ : , 1 : Q - lag]);
    decay = square(decay);
    lag *= 2;
  }
  return f;
}
