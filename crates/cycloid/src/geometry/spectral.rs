//! Entropy and Burg's function of a matrix's eigenvalues. Each map keeps the eigenvectors (Lewis, 1996).

use super::{Burg, Entropy, Geometry, MirrorError, misfit};
use crate::linalg::{Eigen, symmetrise};
use crate::vector::{add_scaled, dot, dot_difference, squared_distance};
use crate::{Domain, Error, Field, UserError};

/// A geometry of symmetric or Hermitian matrices: [von Neumann's](Self::von_neumann) or [log-det](Self::log_det).
pub struct Spectral {
    kind: Kind,
    domain: Domain,
    field: Field,
    len: usize,
    eigen: Eigen,
    /// The geometry of the eigenvalues.
    inner: Box<dyn Geometry + Send>,
    mapped: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    VonNeumann,
    LogDet,
}

impl Kind {
    fn name(self) -> &'static str {
        if self == Self::VonNeumann { "von-neumann" } else { "log-det" }
    }

    /// The divided difference of the scalar mirror map, between the dual points of a and b.
    fn divided_difference(self, a: f64, b: f64) -> f64 {
        let spread = (a.ln() - b.ln()).abs();
        match self {
            Self::LogDet => a * b,
            Self::VonNeumann if spread == 0.0 => a,
            Self::VonNeumann => a.max(b) * -(-spread).exp_m1() / spread,
        }
    }
}

/// Raises the eigenvalues that rounding would swallow, so that the matrix they make is positive definite as stored.
fn lift(values: &mut [f64]) {
    let floor = 4.0 * values.len() as f64 * f64::EPSILON * values.iter().copied().fold(0.0, f64::max);
    values.iter_mut().for_each(|value| *value = value.max(floor));
}

impl Spectral {
    /// h(X) = tr(X log X − X) on the spectraplex or the psd cone, for a matrix that is stored in `len` numbers.
    pub fn von_neumann(domain: Domain, len: usize) -> Result<Self, Error> {
        Self::new(Kind::VonNeumann, domain, len)
    }

    /// h(X) = −log det X on the psd cone or the spectraplex, for a matrix that is stored in `len` numbers.
    pub fn log_det(domain: Domain, len: usize) -> Result<Self, Error> {
        Self::new(Kind::LogDet, domain, len)
    }

    fn new(kind: Kind, domain: Domain, len: usize) -> Result<Self, Error> {
        let (field, spectrum) = match domain {
            Domain::Spectraplex(field) => (field, Domain::Simplex),
            Domain::Psd(field) => (field, Domain::Orthant),
            _ => return Err(misfit(kind.name(), "spectraplex or psd", &domain)),
        };
        domain.validate(len)?;
        let inner: Box<dyn Geometry + Send> = match kind {
            Kind::VonNeumann => Box::new(Entropy::on(spectrum)?),
            Kind::LogDet => Box::new(Burg::on(spectrum)?),
        };
        Ok(Self { kind, domain, field, len, eigen: field.eigen(len), inner, mapped: vec![0.0; field.order(len)] })
    }

    fn has_unit_trace(&self) -> bool {
        matches!(self.domain, Domain::Spectraplex(_))
    }
}

/// A + iB as the real matrix [A −B; B A], which has the same products and functions.
fn realified(matrix: &[f64], field: Field) -> Vec<f64> {
    if field == Field::Real {
        return matrix.to_vec();
    }
    let n = field.order(matrix.len());
    let entry = |i: usize, j: usize| {
        let parts = &matrix[2 * (i % n * n + j % n)..];
        if (i < n) == (j < n) { parts[0] } else { parts[1] * if i < n { -1.0 } else { 1.0 } }
    };
    (0..4 * n * n).map(|at| entry(at / (2 * n), at % (2 * n))).collect()
}

/// B·M·Bᵀ for a symmetric M.
fn congruence(basis: &[f64], matrix: &[f64]) -> Vec<f64> {
    let n = basis.len().isqrt();
    let times_transpose = |a: &[f64], b: &[f64]| -> Vec<f64> {
        a.chunks_exact(n).flat_map(|a| b.chunks_exact(n).map(move |b| dot(a, b))).collect()
    };
    times_transpose(&times_transpose(basis, matrix), basis)
}

impl Geometry for Spectral {
    fn value(&mut self, x: &[f64]) -> Result<f64, UserError> {
        if !self.eigen.decompose(x) {
            return Ok(f64::NAN);
        }
        self.eigen.values_mut().iter_mut().for_each(|value| *value = value.max(0.0));
        self.inner.value(self.eigen.values())
    }

    fn to_dual(&mut self, x: &[f64], dual: &mut [f64]) -> Result<(), UserError> {
        if !self.eigen.decompose(x) {
            dual.fill(f64::NAN);
            return Ok(());
        }
        lift(self.eigen.values_mut());
        self.inner.to_dual(self.eigen.values(), &mut self.mapped)?;
        self.eigen.values_mut().copy_from_slice(&self.mapped);
        self.eigen.compose(dual);
        Ok(())
    }

    fn to_primal(&mut self, dual: &mut [f64], x: &mut [f64]) -> Result<(), MirrorError> {
        if !self.eigen.decompose(dual) {
            return Err(MirrorError::NoMinimiser);
        }
        let top = self.mapped.len() - 1;
        let before = self.eigen.values()[top];
        self.inner.to_primal(self.eigen.values_mut(), &mut self.mapped)?;
        // Normalising has added one constant to all the eigenvalues of the dual.
        let after = self.eigen.values()[top];
        self.field.diagonal(self.len).for_each(|at| dual[at] = (dual[at] - before) + after);
        lift(&mut self.mapped);
        self.eigen.values_mut().copy_from_slice(&self.mapped);
        self.eigen.compose(x);
        Ok(())
    }

    fn name(&self) -> String {
        self.kind.name().into()
    }

    fn domain(&self) -> &Domain {
        &self.domain
    }

    fn dimension(&self) -> Option<usize> {
        Some(self.len)
    }

    fn contains(&mut self, x: &[f64]) -> Result<bool, UserError> {
        Ok(self.eigen.decompose(x) && self.eigen.values()[0] > 0.0)
    }

    fn divergence(&mut self, y: &[f64], x: &[f64], dual: &[f64]) -> Result<f64, UserError> {
        let direct = self.value(y)? - self.value(x)? - dot_difference(dual, y, x);
        // For close points that difference is mostly rounding; the least curvature of h between them bounds it below.
        let size = self.field.trace(x).max(self.field.trace(y));
        let least = 0.5 * squared_distance(y, x) / if self.kind == Kind::LogDet { size * size } else { size };
        Ok(if direct < least { least } else { direct })
    }

    fn hessian_solve(&mut self, x: &[f64], g: &[f64], out: &mut [f64]) -> Result<(), MirrorError> {
        let (field, n) = (self.field, self.mapped.len());
        let order = n * field.width();
        let mut eigen = Eigen::new(order, Field::Real);
        if !eigen.decompose(&realified(x, field)) {
            return Err(MirrorError::NoMinimiser);
        }
        lift(eigen.values_mut());
        let rows: Vec<f64> = (0..order).flat_map(|j| eigen.vector(j)).copied().collect();
        let columns: Vec<f64> = (0..order * order).map(|at| rows[at % order * order + at / order]).collect();
        let weight = |i: usize, j: usize| self.kind.divided_difference(eigen.values()[i], eigen.values()[j]);

        // In the eigenbasis the derivative of the mirror map multiplies entry by entry (Daleckii and Krein).
        out.copy_from_slice(g);
        symmetrise(out, n);
        let mut rotated = congruence(&rows, &realified(out, field));
        rotated.iter_mut().enumerate().for_each(|(at, entry)| *entry *= weight(at / order, at % order));
        if self.has_unit_trace() {
            let of_identity: Vec<f64> = (0..order * order)
                .map(|at| if at % (order + 1) == 0 { weight(at / order, at / order) } else { 0.0 })
                .collect();
            let excess = Field::Real.trace(&rotated) / Field::Real.trace(&of_identity);
            add_scaled(&mut rotated, -excess, &of_identity);
        }
        let solved = congruence(&columns, &rotated);
        for (at, parts) in out.chunks_exact_mut(field.width()).enumerate() {
            parts.iter_mut().enumerate().for_each(|(part, out)| *out = solved[(at / n + part * n) * order + at % n]);
        }
        Ok(())
    }

    fn is_native(&self) -> bool {
        self.kind == Kind::VonNeumann || !self.has_unit_trace()
    }

    fn uniform_convexity(&self, order: f64) -> Option<f64> {
        self.inner.uniform_convexity(order)
    }
}
