/**
 * Log density, less its constant, of independent multivariate Student-t weeks.
 *
 * A week's squared Mahalanobis distance is its `at_zero`, plus its slopes times its period's terms.
 * The data are arrays over a period's weeks, and have a column for each period.
 *
 * @param terms a column for each period
 * @param counts how many returns each week has; a week with none adds nothing
 * @param weeks_with how many weeks have 1, 2, ... returns
 * @param dof degrees of freedom
 * @param scale multiplies the square root of every week's shape matrix
 */
real weekly_student_kernel(matrix terms, data array[] matrix slopes, data array[] row_vector at_zero,
                           data array[] row_vector counts, data vector weeks_with, real dof,
                           real scale) {
  vector[rows(weeks_with)] count = linspaced_vector(rows(weeks_with), 1, rows(weeks_with));
  real spread = dof * square(scale);
  real total = size(slopes) * cols(terms) * dof * log(spread);
  for (w in 1 : size(slopes)) {
    row_vector[cols(terms)] surprise
      = log(columns_dot_product(slopes[w], terms) + at_zero[w] + spread);
    total -= dof * sum(surprise) + dot_product(counts[w], surprise);
  }
  return dot_product(weeks_with, lgamma((dof + count) / 2) - lgamma(dof / 2)) + 0.5 * total;
}
