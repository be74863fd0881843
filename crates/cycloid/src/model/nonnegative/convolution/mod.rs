//! Convolution in up to three dimensions, with its exact adjoint:
//!
//! ```text
//! (Ax)ᵢ = Σⱼ psfⱼ · x[i + ⌊size/2⌋ − j],   x being continued past its edges by the boundary rule.
//! ```

mod axis;
mod transform;

use faer::c64;

use axis::Axis;
pub use axis::Boundary;
use transform::{Plans, Side, Transform};

use super::image::coordinates;
use crate::Threads;

/// The plans and the PSF's spectrum, which all solves share.
pub struct Convolution {
    plans: Plans,
    object: Side,
    data: Side,
    /// Divided by the number of slots, since the transforms are not normalised.
    kernel: Vec<c64>,
}

/// Notes for a visitor that takes none.
fn blank(count: usize) -> Vec<()> {
    vec![(); count]
}

impl Convolution {
    /// The convolution with `psf`, scaled to sum 1.
    pub fn new(shape: [usize; 3], psf: &[f64], psf_shape: [usize; 3], boundary: Boundary) -> Self {
        let axes = [0, 1, 2].map(|axis| Axis::new(shape[axis], psf_shape[axis], boundary));
        let plans = Plans::new(axes.each_ref().map(|axis| axis.slots));
        let side = axes.each_ref().map(|axis| axis.psf.clone());
        let (total, slots) = (crate::vector::sum(psf), (plans.plane() * plans.slots[2]) as f64);

        let mut folded = vec![0.0; side.iter().map(|layout| layout.len).product()];
        for (at, value) in psf.iter().enumerate() {
            let index = coordinates(psf_shape, at);
            if let [Some(i), Some(j), Some(k)] = [0, 1, 2].map(|axis| axes[axis].taps[index[axis]]) {
                folded[(i * side[1].len + j) * side[2].len + k] += value / total / slots;
            }
        }
        let mut kernel = vec![c64::default(); plans.plane() * plans.frequencies()];
        let mut transform = Transform::new(&plans, &side, &Threads::new(Some(1)));
        transform.sweep((None, Some(&side)), &mut folded, &|_, pixels, given| pixels.copy_from_slice(given));
        transform.filter((&side, None), &mut kernel, &|offset, entries, plane| {
            plane[offset % plans.plane()..][..entries.len()].copy_from_slice(entries);
        });
        let (object, data) = (axes.each_ref().map(|axis| axis.object.clone()), axes.map(|axis| axis.data));
        Self { plans, object, data, kernel }
    }

    pub fn convolver(&self, threads: &Threads) -> Convolver<'_> {
        Convolver { convolution: self, transform: Transform::new(&self.plans, &self.object, threads) }
    }

    /// The numbers that the PSF's spectrum and one convolver take.
    pub fn storage(&self) -> usize {
        2 * (self.kernel.len() + self.rows().0 * self.plans.frequencies())
    }

    /// The number of rows, and the pixels in each.
    pub fn rows(&self) -> (usize, usize) {
        (self.object[0].len * self.object[1].len, self.object[2].len)
    }
}

/// A [`Convolution`] with the scratch to apply it.
pub struct Convolver<'c> {
    convolution: &'c Convolution,
    transform: Transform<'c>,
}

impl Convolver<'_> {
    /// Calls `visit(index, pixels, note)` on each row of Ax. If `adjoint` is given, it becomes Aᵀ of what the visits
    /// leave in the pixels.
    pub fn pass<T: Send>(
        &mut self,
        x: &[f64],
        notes: &mut [T],
        visit: impl Fn(usize, &mut [f64], &mut T) + Sync,
        adjoint: Option<&mut [f64]>,
    ) {
        let Convolution { plans, object, data, kernel } = self.convolution;
        self.load(object, &|row, pixels| pixels.copy_from_slice(&x[row * pixels.len()..][..pixels.len()]));
        self.transform.filter((object, Some(data)), &mut blank(plans.frequencies()), &|offset, entries, _| {
            entries.iter_mut().zip(&kernel[offset..]).for_each(|(entry, kernel)| *entry *= kernel);
        });
        let sides = (Some(data), adjoint.is_some().then_some(data));
        self.transform.sweep(sides, notes, &|row, pixels, note| visit(row, pixels, &mut note[0]));
        adjoint.into_iter().for_each(|out| self.finish_adjoint(out));
    }

    /// out = Aᵀr, where `write` gives each row of r.
    pub fn adjoint(&mut self, write: &(dyn Fn(usize, &mut [f64]) + Sync), out: &mut [f64]) {
        self.load(&self.convolution.data, write);
        self.finish_adjoint(out);
    }

    fn load(&mut self, side: &Side, write: &(dyn Fn(usize, &mut [f64]) + Sync)) {
        self.transform
            .sweep((None, Some(side)), &mut blank(self.convolution.rows().0), &|row, pixels, _| write(row, pixels));
    }

    fn finish_adjoint(&mut self, out: &mut [f64]) {
        let Convolution { plans, object, data, kernel } = self.convolution;
        self.transform.filter((data, Some(object)), &mut blank(plans.frequencies()), &|offset, entries, _| {
            entries.iter_mut().zip(&kernel[offset..]).for_each(|(entry, kernel)| *entry *= kernel.conj());
        });
        self.transform.sweep((Some(object), None), out, &|_, pixels, out| out.copy_from_slice(pixels));
    }
}
