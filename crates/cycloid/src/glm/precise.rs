//! Products with the features in twice the precision (Ogita, Rump and Oishi, 2005), for sums whose terms cancel.

use crate::operator::Matrix;

/// A sum, and what rounding has taken from it.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    high: f64,
    low: f64,
}

impl Sum {
    pub fn new(high: f64, low: f64) -> Self {
        Self { high, low }
    }

    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let sum = self.high + term;
        let taken = sum - self.high;
        self.low += (self.high - (sum - taken)) + (term - taken);
        self.high = sum;
    }

    #[inline(always)]
    pub fn add_product(&mut self, a: f64, b: Self) {
        // Indicators, which are most entries of many tables, need no exact product.
        if a == 1.0 {
            self.add(b.high);
            self.low += b.low;
            return;
        }
        let product = a * b.high;
        self.add(product);
        self.low += a.mul_add(b.high, -product) + a * b.low;
    }

    pub fn value(self) -> f64 {
        if self.high.is_finite() { self.high + self.low } else { self.high }
    }

    /// The value, and what it has beyond its last digit.
    pub fn parts(self) -> (f64, f64) {
        let mut sum = Self::from(self.high);
        sum.add(self.low);
        (sum.high, sum.low)
    }
}

impl From<f64> for Sum {
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

/// The margins of the columns less `shift`, as rows × outputs. `v` has each output's coefficients and then its intercept.
pub fn multiply(matrix: &Matrix, shift: &[f64], v: &[Sum]) -> Vec<Sum> {
    let (size, outputs) = (matrix.columns() + 1, v.len() / (matrix.columns() + 1));
    let constant = |class: &[Sum]| {
        let mut constant = class[size - 1];
        shift.iter().zip(class).for_each(|(&shift, &w)| constant.add_product(-shift, w));
        constant
    };
    let mut z = v.chunks_exact(size).map(constant).collect::<Vec<_>>().repeat(matrix.rows());
    for (k, class) in v.chunks_exact(size).enumerate() {
        matrix.for_each_entry(|i, j, a| {
            if a != 0.0 && class[j].high != 0.0 {
                z[i * outputs + k].add_product(a, class[j]);
            }
        });
    }
    z
}

/// The transpose of [`multiply`].
pub fn multiply_transposed(matrix: &Matrix, shift: &[f64], r: &[f64], outputs: usize) -> Vec<f64> {
    let size = matrix.columns() + 1;
    let mut sums = vec![Sum::default(); outputs * size];
    for (k, class) in sums.chunks_exact_mut(size).enumerate() {
        matrix.for_each_entry(|i, j, a| {
            if a != 0.0 {
                class[j].add_product(a, r[i * outputs + k].into());
            }
        });
        let mut total = Sum::default();
        r.iter().skip(k).step_by(outputs).for_each(|&r| total.add(r));
        class.iter_mut().zip(shift).for_each(|(sum, &shift)| sum.add_product(-shift, total));
        class[size - 1] = total;
    }
    sums.into_iter().map(Sum::value).collect()
}
