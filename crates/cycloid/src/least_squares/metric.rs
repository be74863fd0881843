//! The metric JᵀWJ + Σ uuᵀ + diag(d²) on the variables that are free, and its inverse.
//!
//! Inside, every column of J has unit length, so nothing depends on the units of a variable. A dense Jacobian is
//! reduced to a triangle once for each point. Any other goes to conjugate gradients.

use super::normal::Normal;
use super::triangle::Triangle;
use super::{Jacobian, Linearisation};
use crate::Halt;
use crate::vector::{combine, dot, sum_pairs};

/// The condition number times the Jacobian's relative error, up to which standard errors have their four digits.
pub(crate) const TRUSTED_CONDITION: f64 = 1e-5;
/// Rows that are reduced together, and stay in the cache meanwhile.
const BLOCK: usize = 256;
/// With more variables than this, and far fewer rows, a triangle would be much larger than the Jacobian.
const WIDE: usize = 500;
/// The range of the damping, relative to a column's length. The least keeps a singular metric invertible.
const DAMPING: (f64, f64) = (1e-14, 1e100);

/// Ends long work if time is up or the user has interrupted it.
pub(crate) type Poll<'a> = &'a mut dyn FnMut() -> Result<(), Halt>;

#[derive(Default)]
pub(crate) struct Metric {
    terms: Terms,
    reduced: Triangle,
    damped: Triangle,
    block: Vec<f64>,
    /// For a Jacobian that is not reduced to a triangle.
    normal: Option<Box<Normal>>,
}

/// All of the metric but J.
#[derive(Default)]
pub(super) struct Terms {
    /// W. Empty if it is 1.
    pub weights: Vec<f64>,
    /// What brings each column to unit length; 0 for a variable that is held.
    pub units: Vec<f64>,
    /// d and the u, in those units.
    pub damping: Vec<f64>,
    pub rows: Vec<Vec<f64>>,
}

fn reciprocal(norm: f64) -> f64 {
    if norm.is_normal() { 1.0 / norm } else { 0.0 }
}

impl Metric {
    /// Takes up a new Jacobian. The weights are the loss's curvatures, but at least `least_share` of its slopes.
    pub fn prepare(&mut self, linear: &Linearisation, least_share: f64, poll: Poll) -> Result<(), Halt> {
        let weight = |(slope, curvature): (&f64, &f64)| curvature.max(least_share * slope.abs());
        self.terms.weights.clear();
        self.terms.weights.extend(linear.weights.slopes.iter().zip(linear.curvatures()).map(weight));
        let (m, n) = linear.jacobian.shape();
        match &linear.jacobian {
            Jacobian::Dense { entries, .. } if n <= WIDE.max(4 * m) => self.reduce(entries, &linear.norms, poll),
            _ => {
                self.normal.get_or_insert_default().forget_gram();
                Ok(())
            }
        }
    }

    /// Takes up the entries of a dense Jacobian, whose columns have about these lengths.
    pub fn reduce(&mut self, entries: &[f64], norms: &[f64], poll: Poll) -> Result<(), Halt> {
        let rows = entries.len() / norms.len();
        self.normal = None;
        self.reduced.reset(norms.iter().map(|_| 0.0));
        for first in (0..rows).step_by(BLOCK) {
            let span = first..rows.min(first + BLOCK);
            self.block.clear();
            for (column, &norm) in entries.chunks_exact(rows).zip(norms) {
                let unit = reciprocal(norm);
                self.block.extend(column[span.clone()].iter().map(|entry| entry * unit));
            }
            if let Some(weights) = self.terms.weights.get(span.clone()) {
                let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
                self.block.iter_mut().zip(roots.iter().cycle()).for_each(|(entry, root)| *entry *= root);
            }
            self.reduced.absorb(&mut self.block, false);
            poll()?;
        }
        Ok(())
    }

    pub fn is_direct(&self) -> bool {
        self.normal.is_none()
    }

    /// w ← Ww.
    pub fn weigh(&self, w: &mut [f64]) {
        w.iter_mut().zip(&self.terms.weights).for_each(|(w, weight)| *w *= weight);
    }

    /// wᵀWw.
    pub fn weighted_square(&self, w: &[f64]) -> f64 {
        if self.terms.weights.is_empty() {
            dot(w, w)
        } else {
            sum_pairs(w, &self.terms.weights, |w, weight| weight * w * w)
        }
    }

    /// Sets d and the u. A variable whose damping is infinite, or whose column is zero, is held.
    pub fn factor(&mut self, norms: &[f64], damping: impl Fn(usize) -> f64, rows: &[Vec<f64>]) {
        let (terms, n) = (&mut self.terms, norms.len());
        terms.units.clear();
        terms.damping.clear();
        for (j, &norm) in norms.iter().enumerate() {
            let damping = damping(j);
            let unit = if damping == f64::INFINITY { 0.0 } else { reciprocal(norm) };
            terms.units.push(unit);
            terms.damping.push(if unit == 0.0 { 1.0 } else { (damping * unit).clamp(DAMPING.0, DAMPING.1) });
        }
        let in_units = |row: &Vec<f64>| row.iter().zip(&terms.units).map(|(entry, unit)| entry * unit).collect();
        terms.rows = rows.iter().map(in_units).collect();
        if let Some(normal) = &mut self.normal {
            return normal.forget_factor();
        }
        self.damped.reset(terms.damping.iter().copied());
        self.block.clear();
        self.block.resize(n * n, 0.0);
        for j in (0..n).filter(|&j| terms.units[j] != 0.0) {
            (0..=j).for_each(|i| self.block[j * n + i] = self.reduced.entry(i, j));
        }
        self.damped.absorb(&mut self.block, true);
        terms.rows.iter_mut().for_each(|row| self.damped.absorb(row, false));
    }

    /// The share of column j that the free columns before it do not explain, where the metric is direct.
    pub fn pivot(&self, j: usize) -> f64 {
        self.damped.entry(j, j).abs()
    }

    /// out = the inverse times v, which is 0 for variables that are held.
    pub fn solve(&mut self, linear: &Linearisation, v: &[f64], out: &mut [f64], poll: Poll) -> Result<(), Halt> {
        combine(out, v, &self.terms.units, |v, unit| if unit == 0.0 { 0.0 } else { v * unit });
        match &mut self.normal {
            Some(normal) => normal.solve(&linear.jacobian, &self.terms, out, poll)?,
            None => self.damped.solve(out),
        }
        out.iter_mut().zip(&self.terms.units).for_each(|(out, unit)| *out *= unit);
        Ok(())
    }

    /// b ← the inverse times b, for columns of unit length, where the metric is direct.
    pub fn solve_in_units(&self, b: &mut [f64]) {
        b.iter_mut().zip(&self.terms.units).filter(|(_, unit)| **unit == 0.0).for_each(|(b, _)| *b = 0.0);
        self.damped.solve(b);
    }
}
