//! Images and point spread functions.

use std::borrow::Cow;

use crate::Error;
use crate::error::{require, require_length};
use crate::spec::{self, Entry};

/// A Gaussian is cut off this many deviations from its centre, as in `scipy.ndimage.gaussian_filter`.
const GAUSSIAN_RADIUS: f64 = 4.0;

/// Grey values in one, two or three dimensions, with the last axis varying fastest.
#[derive(Clone, Debug)]
pub struct Image<'a> {
    pub(super) pixels: Cow<'a, [f64]>,
    pub(super) shape: Vec<usize>,
}

impl<'a> Image<'a> {
    /// The most pixels of an image or a PSF: 11,585² or 512³. A solve of that size takes about 25 GB.
    pub const MOST_PIXELS: usize = 1 << 27;

    /// The image of this shape: (length), (rows, columns) or (planes, rows, columns).
    pub fn new(pixels: impl Into<Cow<'a, [f64]>>, shape: &[usize]) -> Result<Self, Error> {
        let (pixels, count) = (pixels.into(), Self::count(shape)?);
        require_length!(pixels.len(), count, "{} values do not make an image of {}", pixels.len(), by(shape));
        Ok(Self { pixels, shape: shape.to_vec() })
    }

    /// The pixels of an image of this shape, or the reason why there can be no such image.
    pub fn count(shape: &[usize]) -> Result<usize, Error> {
        require!((1..=3).contains(&shape.len()), "an image has one, two or three dimensions, not {}", shape.len());
        let (count, most) = (shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len)), Self::MOST_PIXELS);
        require!(count > 0, "the image is empty: its shape is {}", by(shape));
        require!(count <= most, "an image of {} pixels is past the limit of {most}; cut it into tiles", by(shape));
        Ok(count)
    }

    /// The point spread function that `text` spells, with as many dimensions as this image:
    /// `gaussian:sigma=2`, or for a stack also `gaussian:sigma=2,sigma-z=5`. Deviations are in pixels.
    pub fn point_spread(&self, text: &str) -> Result<Image<'static>, Error> {
        // What looks like a colour image gets a flat PSF, with which the model then refuses it.
        let dimensions = if matches!(self.shape[..], [_, _, 3 | 4]) { 2 } else { self.shape.len() };
        let ((), spec) =
            spec::lookup("PSF", &[Entry { name: "gaussian", keys: &["sigma", "sigma-z"], build: () }], text)?;
        let missing = || Error::Input("a Gaussian PSF needs its width in pixels, as in gaussian:sigma=2".into());
        let mut sigmas = vec![spec.positive("sigma")?.ok_or_else(missing)?; dimensions];
        if let Some(sigma) = spec.number("sigma-z")? {
            require!(dimensions == 3, "sigma-z is the blur across the planes of a stack, but the image is not one");
            require!(sigma >= 0.0, "gaussian: sigma-z must be zero or positive, not {sigma}");
            sigmas[0] = sigma;
        }
        let width = |sigma: &f64| (2.0 * (GAUSSIAN_RADIUS * sigma).round() + 1.0) as usize;
        let shape: Vec<usize> = sigmas.iter().map(width).collect();
        Self::count(&shape).map_err(|error| Error::Input(format!("the PSF {text} is too wide: {error}")))?;
        let mut pixels = vec![1.0];
        for (&len, sigma) in shape.iter().zip(sigmas).filter(|(len, _)| **len > 1) {
            let profile = (0..len).map(|at| (-0.5 * ((at as f64 - (len / 2) as f64) / sigma).powi(2)).exp());
            pixels = pixels.iter().flat_map(|outer| profile.clone().map(move |inner| outer * inner)).collect();
        }
        Image::new(pixels, &shape)
    }

    /// The values, with the last axis varying fastest.
    pub fn pixels(&self) -> &[f64] {
        &self.pixels
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

/// A shape as (planes, rows, columns).
pub(super) fn volume(shape: &[usize]) -> [usize; 3] {
    std::array::from_fn(|axis| (axis + shape.len()).checked_sub(3).map_or(1, |axis| shape[axis]))
}

/// The coordinates of a pixel in a volume.
pub(super) fn coordinates([_, rows, columns]: [usize; 3], at: usize) -> [usize; 3] {
    [at / columns / rows, at / columns % rows, at % columns]
}

/// A pixel's place in words, counted from 0.
pub(super) fn place(shape: &[usize], at: usize) -> String {
    let [plane, row, column] = coordinates(volume(shape), at);
    match shape.len() {
        1 => format!("index {column}"),
        2 => format!("row {row}, column {column}"),
        _ => format!("plane {plane}, row {row}, column {column}"),
    }
}

/// A shape in words.
pub(super) fn by(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
}
