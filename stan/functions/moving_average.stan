// A squared-exponential Gaussian process on a weekly grid, as a moving average of unit
// normals. The taps are the square root of the kernel's spectrum, taken back to lags.

/**
 * The frequencies at which spectra are evaluated, for a filter of width + 1 taps.
 */
vector frequencies(int width) {
  int F = 2 * width;
  return pi() * (linspaced_vector(F, 1, F) - 0.5) / F;
}

/**
 * The matrix that takes a kernel's values at lags 0, 1, ... to its spectrum.
 */
matrix kernel_to_spectrum(vector omega, vector lags) {
  matrix[rows(omega), rows(lags)] transform = 2 * cos(omega * lags');
  transform[ : , 1] = rep_vector(1, rows(omega));
  return transform;
}

/**
 * The matrix that takes a gain at each frequency to width + 1 symmetric taps, then a zero.
 */
matrix gain_to_taps(vector omega, int width) {
  vector[width + 1] lags = linspaced_vector(width + 1, 0, width) - width / 2.0;
  return append_row(cos(lags * omega') / rows(omega), rep_row_vector(0, rows(omega)));
}

/**
 * Which tap stands at each entry, by column, of the two Toeplitz matrices that filter a block
 * of normals, and the block after it, into a block of weeks. Index width + 2 is the zero.
 */
array[,] int toeplitz_index(int width) {
  array[2, width * width] int index;
  for (j in 1 : width) {
    for (i in 1 : width) {
      index[1, (j - 1) * width + i] = j >= i ? j - i + 1 : width + 2;
      index[2, (j - 1) * width + i] = j <= i ? width + j - i + 1 : width + 2;
    }
  }
  return index;
}

/**
 * One of those Toeplitz matrices.
 *
 * @param taps width + 1 taps and a zero
 * @param index a row of toeplitz_index
 */
matrix toeplitz(vector taps, data array[] int index) {
  return to_matrix(taps[index], rows(taps) - 2, rows(taps) - 2);
}

/**
 * Weeks laid out a block to a column, after `delay` blocks of zeros and padded with zeros.
 */
matrix in_blocks(vector weeks, int width, int blocks, int delay) {
  vector[width * blocks] padded = rep_vector(0, width * blocks);
  padded[delay * width + 1 : delay * width + rows(weeks)] = weeks;
  return to_matrix(padded, width, blocks);
}
