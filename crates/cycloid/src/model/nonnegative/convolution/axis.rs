//! One axis of a convolution: how the image and the PSF are laid on a circle, so that the circular convolution there
//! is the wanted one.

use std::ops::AddAssign;
use std::str::FromStr;

use crate::Error;

/// What lies beyond the edges of an image. These are the modes `reflect`, `wrap` and `constant` of
/// `scipy.ndimage.convolve`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Boundary {
    /// Its mirror image, with the edge pixel repeated: `c b a | a b c | c b a`.
    #[default]
    Reflect,
    /// Copies of it: `a b c | a b c | a b c`.
    Periodic,
    /// Darkness: `0 0 0 | a b c | 0 0 0`.
    Zero,
}

impl FromStr for Boundary {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "reflect" => Ok(Self::Reflect),
            "periodic" => Ok(Self::Periodic),
            "zero" => Ok(Self::Zero),
            _ => Err(Error::unknown("boundary", text, vec!["reflect", "periodic", "zero"])),
        }
    }
}

/// How `len` values are laid on the circle: in its first slots, and again in the slots of the margin.
#[derive(Clone)]
pub struct Layout {
    pub len: usize,
    /// (slot, the value that it repeats).
    margin: Vec<(usize, usize)>,
    /// The value that ends up in slot 0.
    origin: usize,
}

impl Layout {
    /// Completes a circle whose first slots hold the values.
    pub fn extend<T: Copy + Default>(&self, circle: &mut [T]) {
        circle[self.len..].fill(T::default());
        self.margin.iter().for_each(|&(slot, source)| circle[slot] = circle[source]);
        circle.rotate_left(self.origin);
    }

    /// The adjoint of [`extend`](Self::extend), for a layout whose origin is 0.
    pub fn fold<T: Copy + AddAssign>(&self, circle: &mut [T]) {
        for &(slot, source) in &self.margin {
            let repeated = circle[slot];
            circle[source] += repeated;
        }
    }
}

pub struct Axis {
    /// The length of the circle, which is a fast one for the FFT.
    pub slots: usize,
    /// The sharp image, continued by the boundary rule.
    pub object: Layout,
    /// The blurred image, continued by zeros.
    pub data: Layout,
    pub psf: Layout,
    /// Where each entry of the given PSF lies in `psf`; `None` if it never joins two pixels of the image.
    pub taps: Vec<Option<usize>>,
}

impl Axis {
    pub fn new(len: usize, psf_len: usize, boundary: Boundary) -> Self {
        let n = len as isize;
        let period = match boundary {
            Boundary::Reflect if len > 1 => Some(2 * n),
            Boundary::Reflect | Boundary::Periodic => Some(n),
            Boundary::Zero => None,
        };
        // Offsets a period apart act alike, so a PSF larger than the image folds onto a smaller one.
        let reduce = |offset: isize| match period {
            Some(period) => Some((offset + period / 2).rem_euclid(period) - period / 2),
            None => (offset.abs() < n).then_some(offset),
        };
        let offsets: Vec<_> = (0..psf_len as isize).map(|tap| reduce(tap - psf_len as isize / 2)).collect();
        let (least, most) = offsets.iter().flatten().fold((0, 0), |(low, high), &at| (at.min(low), at.max(high)));
        let (before, after) = (most.unsigned_abs(), least.unsigned_abs());

        let slots = match period.map(isize::unsigned_abs) {
            Some(period) if fast_length(period) == period => period.min(fast_length(len + before + after)),
            Some(_) => fast_length(len + before + after),
            None => fast_length(len + before.max(after)),
        };
        let margin = period.map_or_else(Vec::new, |period| {
            let source = |position: isize| {
                let phase = position.rem_euclid(period);
                phase.min(2 * n - 1 - phase).unsigned_abs()
            };
            let beyond = (-most..0).chain(n..n - least);
            let mut margin: Vec<_> = beyond.map(|at| (at.rem_euclid(slots as isize) as usize, source(at))).collect();
            // On a circle of exactly one period the two margins overlap each other, or the image.
            margin.retain(|&(slot, _)| slot >= len);
            margin.sort_unstable();
            margin.dedup();
            margin
        });
        Self {
            slots,
            object: Layout { len, margin, origin: 0 },
            data: Layout { len, margin: Vec::new(), origin: 0 },
            psf: Layout { len: before + after + 1, margin: Vec::new(), origin: after },
            taps: offsets.iter().map(|offset| offset.map(|offset| (offset - least).unsigned_abs())).collect(),
        }
    }
}

/// The least length from `len` on for which the FFT has vector code: a multiple of 4 made of twos, threes and at most
/// one factor 5 or 7.
fn fast_length(len: usize) -> usize {
    let is_fast = |&length: &usize| {
        let mut rest = length >> length.trailing_zeros();
        while rest.is_multiple_of(3) {
            rest /= 3;
        }
        rest <= 7
    };
    if len <= 2 { len } else { (len.next_multiple_of(4)..).step_by(4).find(is_fast).unwrap_or(len) }
}
