//! Smoothed total variation, Σ √(|∇x|² + δ²) by forward differences. A difference across the edge is zero, unless the
//! image is periodic.

use crate::vector::{combine, sum};

#[derive(Clone)]
pub struct Variation {
    pub weight: f64,
    delta: f64,
    shape: [usize; 3],
    wraps: bool,
    /// For one row: the differences along each axis, and the length of the smoothed gradient.
    differences: [Vec<f64>; 3],
    lengths: Vec<f64>,
}

impl Variation {
    pub fn new(weight: f64, delta: f64, shape: [usize; 3], wraps: bool) -> Self {
        let row = || vec![0.0; shape[2]];
        Self { weight, delta, shape, wraps, differences: [row(), row(), row()], lengths: row() }
    }

    /// The index after `at` along an axis; `at` itself at an edge.
    fn next(&self, axis: usize, at: usize) -> usize {
        match at + 1 < self.shape[axis] {
            true => at + 1,
            false if self.wraps => 0,
            false => at,
        }
    }

    /// The weighted variation, whose gradient is added to `grad`.
    pub fn eval(&mut self, x: &[f64], mut grad: Option<&mut [f64]>) -> f64 {
        let ([_, rows, width], mut total) = (self.shape, 0.0);
        let (last, beyond) = (width - 1, self.next(2, width - 1));
        for (index, pixels) in x.chunks_exact(width).enumerate() {
            let (plane, row) = (index / rows, index % rows);
            let neighbours = [self.next(0, plane) * rows + row, plane * rows + self.next(1, row)];
            let Self { differences: [deep, down, along], lengths, delta, weight, .. } = self;
            combine(deep, &x[neighbours[0] * width..], pixels, |next, x| next - x);
            combine(down, &x[neighbours[1] * width..], pixels, |next, x| next - x);
            combine(along, &pixels[1..], pixels, |next, x| next - x);
            along[last] = pixels[beyond] - pixels[last];
            for (((length, a), b), c) in lengths.iter_mut().zip(&*deep).zip(&*down).zip(&*along) {
                *length = (a * a + b * b + c * c + *delta * *delta).sqrt();
            }
            total += sum(lengths);
            let Some(grad) = grad.as_deref_mut() else { continue };
            lengths.iter_mut().for_each(|length| *length = *weight / (*length + f64::MIN_POSITIVE.sqrt()));
            let mut push = |start: usize, sign: f64, differences: &[f64]| {
                let flows = differences.iter().zip(&*lengths);
                grad[start..].iter_mut().zip(flows).for_each(|(grad, (d, factor))| *grad += sign * d * factor);
            };
            for (&neighbour, differences) in neighbours.iter().zip([deep, down]).filter(|(to, _)| **to != index) {
                push(index * width, -1.0, differences);
                push(neighbour * width, 1.0, differences);
            }
            push(index * width, -1.0, along);
            push(index * width + 1, 1.0, &along[..last]);
            grad[index * width + beyond] += along[last] * lengths[last];
        }
        self.weight * total
    }
}
