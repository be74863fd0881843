//! The functions of one argument, each as its value and first three derivatives.
//!
//! They are written out because the usual identities fail where optimisers go: tanh as sinh/cosh overflows, and
//! x^p as x^(p−3)·x³ is NaN at 0.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

/// x ↦ (f, f′, f″, f‴).
pub type Function = fn(f64) -> [f64; 4];

pub const UNARY: [(&str, Function); 23] = [
    ("exp", |x| [x.exp(); 4]),
    ("expm1", |x| with_value(x.exp_m1(), [x.exp(); 4])),
    ("log", log),
    ("ln", log),
    ("log1p", |x| with_value(x.ln_1p(), log(1.0 + x))),
    ("log2", |x| with_value(x.log2(), log(x).map(|d| d / LN_2))),
    ("log10", |x| with_value(x.log10(), log(x).map(|d| d / LN_10))),
    ("sqrt", |x| {
        let (root, slope) = (x.sqrt(), 0.5 / x.sqrt());
        [root, slope, -0.5 * slope / x, 0.75 * slope / x / x]
    }),
    ("abs", |x| [x.abs(), if x == 0.0 { 0.0 } else { x.signum() }, 0.0, 0.0]),
    ("sin", |x| {
        let (sin, cos) = x.sin_cos();
        [sin, cos, -sin, -cos]
    }),
    ("cos", |x| {
        let (sin, cos) = x.sin_cos();
        [cos, -sin, -cos, sin]
    }),
    ("tan", |x| {
        let tan = x.tan();
        let slope = 1.0 + tan * tan;
        [tan, slope, 2.0 * tan * slope, slope * (6.0 * slope - 4.0)]
    }),
    ("asin", asin),
    ("acos", |x| with_value(x.acos(), asin(x).map(|d| -d))),
    ("atan", |x| {
        let slope = 1.0 / (1.0 + x * x);
        [x.atan(), slope, -2.0 * x * slope * slope, (6.0 - 8.0 * slope) * slope * slope]
    }),
    ("sinh", |x| [x.sinh(), x.cosh(), x.sinh(), x.cosh()]),
    ("cosh", |x| [x.cosh(), x.sinh(), x.cosh(), x.sinh()]),
    ("tanh", tanh),
    ("asinh", |x| {
        let slope = 1.0 / x.hypot(1.0);
        [x.asinh(), slope, -x * slope.powi(3), (2.0 - 3.0 * slope * slope) * slope.powi(3)]
    }),
    ("erf", |x| {
        let slope = FRAC_2_SQRT_PI * (-x * x).exp();
        [libm::erf(x), slope, -2.0 * x * slope, 4.0 * x * (x * slope) - 2.0 * slope]
    }),
    ("sigmoid", sigmoid),
    ("softplus", |x| integral(x.max(0.0) + (-x.abs()).exp().ln_1p(), sigmoid(x))),
    ("logcosh", |x| {
        // The first form keeps the x²/2 near zero, and the second does not overflow.
        let near = || (2.0 * (0.5 * x).sinh().powi(2)).ln_1p();
        integral(if x.abs() < 1.0 { near() } else { x.abs() + (-2.0 * x.abs()).exp().ln_1p() - LN_2 }, tanh(x))
    }),
];

/// The function of that name, in any letter case. `arctan` is `atan`, and so on.
pub fn find(name: &str) -> Option<Function> {
    let name = name.to_ascii_lowercase().replacen("arc", "a", 1);
    UNARY.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
}

pub fn log(x: f64) -> [f64; 4] {
    let slope = x.recip();
    [x.ln(), slope, -slope * slope, 2.0 * slope.powi(3)]
}

/// x^p for a constant p. The derivatives of a polynomial end in exact zeros, also at x = 0.
pub fn power(x: f64, p: f64) -> [f64; 4] {
    match p {
        2.0 => [x * x, 2.0 * x, 2.0, 0.0],
        3.0 => [x * x * x, 3.0 * x * x, 6.0 * x, 6.0],
        4.0 => [(x * x) * (x * x), 4.0 * x * x * x, 12.0 * x * x, 24.0 * x],
        _ => {
            let term = |factor: f64, order: f64| if factor == 0.0 { 0.0 } else { factor * x.powf(p - order) };
            [x.powf(p), term(p, 1.0), term(p * (p - 1.0), 2.0), term(p * (p - 1.0) * (p - 2.0), 3.0)]
        }
    }
}

fn asin(x: f64) -> [f64; 4] {
    let slope = ((1.0 - x) * (1.0 + x)).sqrt().recip();
    [x.asin(), slope, x * slope.powi(3), (1.0 + 2.0 * x * x) * slope.powi(5)]
}

fn tanh(x: f64) -> [f64; 4] {
    let (tanh, slope) = (x.tanh(), x.cosh().powi(-2));
    [tanh, slope, -2.0 * tanh * slope, slope * (4.0 - 6.0 * slope)]
}

fn sigmoid(x: f64) -> [f64; 4] {
    let (p, q) = (1.0 / (1.0 + (-x).exp()), 1.0 / (1.0 + x.exp()));
    [p, p * q, p * q * (q - p), p * q * (1.0 - 6.0 * p * q)]
}

fn with_value(value: f64, [_, first, second, third]: [f64; 4]) -> [f64; 4] {
    [value, first, second, third]
}

/// The function with that value whose derivative is the one given.
fn integral(value: f64, [first, second, third, _]: [f64; 4]) -> [f64; 4] {
    [value, first, second, third]
}
