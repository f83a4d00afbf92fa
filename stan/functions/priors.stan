/**
 * A prior whose family is data, so that changing it needs no compiler. On a positive
 * parameter the normal and the Cauchy are truncated at zero.
 *
 * @param x the parameters
 * @param spec the family (1 normal, 2 Cauchy, 3 gamma, 4 inverse gamma, 5 lognormal) and then
 *   its two arguments, in Stan's order
 */
real chosen_lpdf(vector x, data vector spec) {
  real density;
  if (spec[1] == 1) {
    density = normal_lupdf(x | spec[2], spec[3]);
  } else if (spec[1] == 2) {
    density = cauchy_lupdf(x | spec[2], spec[3]);
  } else if (spec[1] == 3) {
    density = gamma_lupdf(x | spec[2], spec[3]);
  } else if (spec[1] == 4) {
    density = inv_gamma_lupdf(x | spec[2], spec[3]);
  } else {
    density = lognormal_lupdf(x | spec[2], spec[3]);
  }
  return density;
}
