//! Arithmetic on slices of equal length.

/// Independent partial sums, which let the compiler vectorise a reduction without reordering it.
pub const LANES: usize = 8;

/// Σ term(aᵢ, bᵢ).
#[inline(always)]
pub fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum();
    total_of(sums) + rest
}

#[inline(always)]
pub fn total_of(sums: [f64; LANES]) -> f64 {
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
}

#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}

/// ⟨g, y − x⟩, without the cancellation of ⟨g, y⟩ − ⟨g, x⟩.
pub fn dot_difference(g: &[f64], y: &[f64], x: &[f64]) -> f64 {
    g.iter().zip(y).zip(x).map(|((g, y), x)| g * (y - x)).sum()
}

pub fn sum(a: &[f64]) -> f64 {
    sum_pairs(a, a, |a, _| a)
}

/// The Euclidean norm, also where the squares overflow or underflow.
pub fn norm(a: &[f64]) -> f64 {
    let squares = dot(a, a);
    if squares.is_normal() || squares.is_nan() {
        return squares.sqrt();
    }
    let largest = max_abs(a);
    if largest.is_normal() { largest * sum_pairs(a, a, |a, _| (a / largest).powi(2)).sqrt() } else { largest }
}

pub fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| (a - b) * (a - b))
}

/// The largest magnitude. NaN entries are passed over.
#[inline(always)]
pub fn max_abs(a: &[f64]) -> f64 {
    let larger = |largest: f64, a: &f64| if a.abs() > largest { a.abs() } else { largest };
    let (blocks, rest) = a.as_chunks::<LANES>();
    let lanes = blocks.iter().fold([0.0; LANES], |lanes, a| std::array::from_fn(|lane| larger(lanes[lane], &a[lane])));
    lanes.iter().chain(rest).fold(0.0, larger)
}

/// The least and the greatest entry. NaN entries are passed over.
pub fn extremes(a: &[f64]) -> [f64; 2] {
    let (mut least, mut greatest) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    for block in a.chunks(LANES) {
        for ((least, greatest), &a) in least.iter_mut().zip(&mut greatest).zip(block) {
            (*least, *greatest) = (if a < *least { a } else { *least }, if a > *greatest { a } else { *greatest });
        }
    }
    [least.into_iter().fold(f64::INFINITY, f64::min), greatest.into_iter().fold(f64::NEG_INFINITY, f64::max)]
}

/// a == b, without a branch for each entry.
pub fn are_equal(a: &[f64], b: &[f64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(true, |all, (a, b)| all & (a == b))
}

pub fn all_finite(a: &[f64]) -> bool {
    sum_pairs(a, a, |a, _| 0.0 * a) == 0.0
}

/// y += c·x.
#[inline]
pub fn add_scaled(y: &mut [f64], c: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += c * x);
}

pub fn scale(x: &mut [f64], c: f64) {
    x.iter_mut().for_each(|x| *x *= c);
}

/// out = f(a, b), entry by entry.
#[inline(always)]
pub fn combine(out: &mut [f64], a: &[f64], b: &[f64], f: impl Fn(f64, f64) -> f64) {
    out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = f(a, b));
}

/// The point a fraction θ of the way from x to z. For θ in [0, 1] rounding never takes it past either end.
#[inline(always)]
pub fn between(x: f64, z: f64, theta: f64) -> f64 {
    if theta <= 0.5 { x + theta * (z - x) } else { z + (1.0 - theta) * (x - z) }
}

/// x += θ(z − x).
pub fn blend(x: &mut [f64], z: &[f64], theta: f64) {
    x.iter_mut().zip(z).for_each(|(x, &z)| *x = between(*x, z, theta));
}

/// argmin ½(u − x)² + threshold·|u|.
#[inline(always)]
pub fn soft_threshold(x: f64, threshold: f64) -> f64 {
    if x.abs() <= threshold { 0.0 } else { x - threshold.copysign(x) }
}

/// Σ weightsᵢ·|xᵢ|, which is 0 if there are no weights.
pub fn weighted_l1(weights: &[f64], x: &[f64]) -> f64 {
    sum_pairs(weights, &x[..weights.len()], |weight, x| weight * x.abs())
}
