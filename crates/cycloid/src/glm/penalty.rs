//! The penalty r(w) = Σⱼ l1ⱼ|wⱼ| + (l2ⱼ/2)wⱼ² with lowerⱼ ≤ wⱼ ≤ upperⱼ. All classes of a softmax share it.

use std::sync::Arc;

use super::Profile;
use crate::Error;
use crate::error::require;
use crate::vector::soft_threshold;

/// The weights in l1·‖w‖₁ + (l2/2)·‖w‖². A model may multiply them by a factor for each column.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Penalty {
    /// The weight of the absolute values.
    pub l1: f64,
    /// The weight of half the squares.
    pub l2: f64,
}

impl Penalty {
    pub(crate) fn validate(self) -> Result<Self, Error> {
        for (name, value) in [("l1", self.l1), ("l2", self.l2)] {
            require!(value >= 0.0 && value.is_finite(), "{name} must be zero or a positive number, not {value}");
        }
        Ok(self)
    }
}

/// The penalty of one coefficient.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub l1: f64,
    pub l2: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Term {
    /// That of an intercept.
    pub const FREE: Self = Self { l1: 0.0, l2: 0.0, lower: f64::NEG_INFINITY, upper: f64::INFINITY };

    #[inline]
    pub fn value(self, w: f64) -> f64 {
        self.l1 * w.abs() + 0.5 * self.l2 * w * w
    }

    /// Whether there is no penalty, though there may be bounds.
    #[inline]
    pub fn is_zero(self) -> bool {
        self.l1 == 0.0 && self.l2 == 0.0
    }

    /// The allowed value that is nearest to 0.
    #[inline]
    pub fn rest(self) -> f64 {
        0.0_f64.max(self.lower).min(self.upper)
    }

    /// The least and the greatest subgradient of the l1 term and the bounds.
    #[inline]
    pub fn subgradients(self, w: f64) -> (f64, f64) {
        let (left, right) = (if w > 0.0 { self.l1 } else { -self.l1 }, if w < 0.0 { -self.l1 } else { self.l1 });
        (if w <= self.lower { f64::NEG_INFINITY } else { left }, if w >= self.upper { f64::INFINITY } else { right })
    }

    /// The subgradient that best cancels the slope of the smooth part.
    #[inline]
    pub fn subgradient(self, w: f64, slope: f64) -> f64 {
        let (least, greatest) = self.subgradients(w);
        (-slope).max(least).min(greatest)
    }

    /// How steeply the objective falls along the coefficient, or minus the room before it would. The slope has l2·w.
    #[inline]
    pub fn violation(self, w: f64, slope: f64) -> f64 {
        let (least, greatest) = self.subgradients(w);
        f64::max(least + slope, -slope - greatest)
    }

    /// The minimiser of ½(w − point)² + step·l1·|w| within the bounds.
    #[inline]
    pub fn shrink(self, point: f64, step: f64) -> f64 {
        soft_threshold(point, step * self.l1).max(self.lower).min(self.upper)
    }

    /// The Fenchel-Young gap r(w) + r*(−v) + vw of the loss's slope v, which may be infinite.
    #[inline]
    pub fn gap(self, w: f64, v: f64) -> f64 {
        let pull = soft_threshold(-v, self.l1);
        let best = if pull == 0.0 { 0.0 } else { pull / self.l2 }.max(self.lower).min(self.upper);
        if best.is_infinite() {
            return f64::INFINITY;
        }
        ((w - best) * (v + 0.5 * self.l2 * (w + best)) + self.l1 * (w.abs() - best.abs())).max(0.0)
    }
}

/// What the user asked for, column by column. An empty list treats all columns alike.
#[derive(Clone, Default)]
pub struct Columnwise {
    pub l1: Vec<f64>,
    pub l2: Vec<f64>,
    pub unpenalised: Vec<usize>,
    pub bounds: Vec<(f64, f64)>,
    pub positive: bool,
    /// `None` leaves it to whoever chooses the strength.
    pub standardize: Option<bool>,
}

/// A strength, and a factor on it for each column. It is cheap to clone.
#[derive(Clone)]
pub struct Regulariser {
    pub strength: Penalty,
    factors: Arc<Factors>,
}

/// The terms at the strength 1, and what is asked of them in every iteration.
struct Factors {
    terms: Vec<Term>,
    is_bounded: bool,
    /// Over the columns that vary: the least and the greatest factors, and whether both of one column's are 0.
    least: Penalty,
    greatest: Penalty,
    has_zero: bool,
}

impl Factors {
    fn new(terms: Vec<Term>, varies: impl Fn(usize) -> bool) -> Self {
        let varying = || terms.iter().enumerate().filter(|&(j, _)| varies(j)).map(|(_, term)| term);
        let extreme = |from: f64, pick: fn(f64, f64) -> f64| {
            let start = Penalty { l1: from, l2: from };
            varying().fold(start, |all, term| Penalty { l1: pick(all.l1, term.l1), l2: pick(all.l2, term.l2) })
        };
        let (least, greatest) = (extreme(f64::MAX, f64::min), extreme(0.0, f64::max));
        let is_bounded = terms.iter().any(|term| term.lower.is_finite() || term.upper.is_finite());
        Self { is_bounded, least, greatest, has_zero: varying().any(|term| term.is_zero()), terms }
    }
}

impl Regulariser {
    pub fn new(strength: Penalty, asked: &Columnwise, profile: &Profile) -> Result<Self, Error> {
        let columns = profile.columns;
        for (name, len) in [("l1", asked.l1.len()), ("l2", asked.l2.len()), ("bounds", asked.bounds.len())] {
            require!(len == 0 || len == columns, "{name} has {len} entries, but there are {columns} columns");
        }
        let mut terms = Vec::with_capacity(columns);
        for j in 0..columns {
            let factor = |factors: &[f64]| factors.get(j).copied().unwrap_or(1.0);
            let Penalty { l1, l2 } = Penalty { l1: factor(&asked.l1), l2: factor(&asked.l2) }.validate()?;
            let (lower, upper) = asked.bounds.get(j).copied().unwrap_or((Term::FREE.lower, Term::FREE.upper));
            let lower = if asked.positive && lower < 0.0 { 0.0 } else { lower };
            require!(
                lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY,
                "no number lies within the bounds {lower} and {upper} of {}",
                profile.list(&[j])
            );
            let is_scaled = asked.standardize == Some(true) && profile.spread[j] > 0.0;
            let variance = if is_scaled { profile.summary.variance[j] } else { 1.0 };
            terms.push(Term { l1: l1 * variance.sqrt(), l2: l2 * variance, lower, upper });
        }
        for &j in &asked.unpenalised {
            require!(j < columns, "column {j} is to be unpenalised, but there are only {columns} columns");
            (terms[j].l1, terms[j].l2) = (0.0, 0.0);
        }
        let factors = Arc::new(Factors::new(terms, |j| profile.spread[j] > 0.0));
        Ok(Self { strength: strength.validate()?, factors })
    }

    pub fn with_strength(&self, strength: Penalty) -> Self {
        Self { strength, factors: self.factors.clone() }
    }

    /// The penalty of these columns alone, in this order.
    pub fn select(&self, columns: &[usize]) -> Self {
        let terms = columns.iter().map(|&j| self.factors.terms[j]).collect();
        Self { strength: self.strength, factors: Arc::new(Factors::new(terms, |_| true)) }
    }

    /// A column's term at the strength 1.
    #[inline]
    pub fn factor(&self, column: usize) -> Term {
        self.factors.terms[column]
    }

    #[inline]
    pub fn term(&self, column: usize) -> Term {
        let factor = self.factor(column);
        Term { l1: self.strength.l1 * factor.l1, l2: self.strength.l2 * factor.l2, ..factor }
    }

    /// The terms of the columns, again and again: for a slice of coefficients with any number of classes.
    pub fn terms(&self) -> impl Iterator<Item = Term> + Clone + '_ {
        (0..self.factors.terms.len()).map(|j| self.term(j)).cycle()
    }

    /// Whether no coefficient has a penalty, though some may have bounds.
    pub fn is_zero(&self) -> bool {
        !self.has_l1() && !self.has_l2()
    }

    pub fn has_l1(&self) -> bool {
        self.strength.l1 * self.factors.greatest.l1 > 0.0
    }

    pub fn has_l2(&self) -> bool {
        self.strength.l2 * self.factors.greatest.l2 > 0.0
    }

    pub fn is_bounded(&self) -> bool {
        self.factors.is_bounded
    }

    /// Whether there is neither an l1 term nor a bound.
    pub fn is_smooth(&self) -> bool {
        !self.has_l1() && !self.is_bounded()
    }

    /// Whether a column that varies has no penalty.
    pub fn has_unpenalised(&self) -> bool {
        match (self.has_l1(), self.has_l2()) {
            (true, true) => self.factors.has_zero,
            (true, false) => self.factors.least.l1 == 0.0,
            (false, true) => self.factors.least.l2 == 0.0,
            (false, false) => true,
        }
    }

    /// The least weights of a column that varies.
    pub fn least(&self) -> Penalty {
        let Penalty { l1, l2 } = self.factors.least;
        Penalty { l1: self.strength.l1 * l1, l2: self.strength.l2 * l2 }
    }

    /// The columns, in ascending order, with a coefficient in use or a centred slope within `width` of this share of l1.
    /// All others rest safely at zero.
    #[inline]
    pub fn contenders(
        &self,
        profile: &Profile,
        x: &[f64],
        grad: &[f64],
        share: f64,
        width: impl Fn(usize) -> f64,
    ) -> Vec<usize> {
        let (mut found, l1, columns) = (Vec::new(), share * self.strength.l1, profile.columns);
        let (centre, terms) = (&profile.centre[..columns], &self.factors.terms[..columns]);
        for k in 0..profile.outputs {
            let (w, slope) = (&x[k * columns..][..columns], &grad[k * columns..][..columns]);
            let intercept = grad.get(profile.coefficients() + k).copied().unwrap_or(0.0);
            for j in 0..columns {
                let is_safe = (w[j] == 0.0) & ((slope[j] - centre[j] * intercept).abs() + width(j) <= l1 * terms[j].l1);
                if !is_safe {
                    found.push(j);
                }
            }
        }
        found.sort();
        found.dedup();
        found
    }

    /// r(w).
    pub fn value(&self, w: &[f64]) -> f64 {
        w.iter().zip(self.terms()).map(|(&w, term)| term.value(w)).sum()
    }

    /// The l2 part of r(w).
    pub fn ridge(&self, w: &[f64]) -> f64 {
        let terms = &self.factors.terms;
        let class =
            |w: &[f64]| w.iter().zip(terms).filter(|(w, _)| **w != 0.0).map(|(w, term)| term.l2 * w * w).sum::<f64>();
        if self.strength.l2 == 0.0 {
            0.0
        } else {
            0.5 * self.strength.l2 * w.chunks(terms.len().max(1)).map(class).sum::<f64>()
        }
    }

    /// out += c · the gradient of the l2 part at w.
    pub fn add_ridge(&self, out: &mut [f64], c: f64, w: &[f64]) {
        let (terms, c) = (&self.factors.terms, c * self.strength.l2);
        if c == 0.0 || terms.is_empty() {
            return;
        }
        for (out, w) in out.chunks_mut(terms.len()).zip(w.chunks(terms.len())) {
            out.iter_mut().zip(w).zip(terms).for_each(|((out, w), term)| *out += c * term.l2 * w);
        }
    }
}
