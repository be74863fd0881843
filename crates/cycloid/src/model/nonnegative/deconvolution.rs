//! Deblurring of photon-limited images.

use std::borrow::Cow;

use super::calibration;
use super::convolution::{Boundary, Convolution, Convolver};
use super::ending::Ending;
use super::image::{Image, by, coordinates, place, volume};
use super::photons::{Photons, Sensitivity};
use super::variation::Variation;
use crate::error::require;
use crate::objective::nonnegative::{Acquisition, Counted, Nonnegative, Response, Unknowns, Unprocessed};
use crate::objective::{Bound, Certificate, Review, Structure, Verdict};
use crate::{Counts, Domain, Error, Model, Objective, Threads, UserError};

/// By this tolerance an image no longer changes to the eye.
pub(super) const IMAGING_TOL: f64 = 1e-2;
/// An FFT rounds black regions to either side of zero, so means are kept above this share of the mean count.
const FLOOR: f64 = 1e-12;
/// A pixel that sends less than this share of its light to good pixels is lost in the FFT's rounding.
const UNSEEN: f64 = 1e-6;
/// With total variation, a pixel that sends less than this share is ruled by its neighbours.
const FAINT: f64 = 1e-2;
/// δ of the total variation, as a share of the flat start.
const SMOOTHING: f64 = 0.01;
/// The negative values of a measured PSF stay above this share of its peak.
const PSF_NOISE: f64 = 0.05;
/// The memory of a solve in images, apart from the transforms and the BFGS pairs, and its limit in all.
const FIXED_IMAGES: usize = 12;
const MOST_IMAGES: usize = 29;
const MOST_PAIRS: usize = 5;
const NO_GROUND: &str = "the image has no unlit ground from which to read a background, so none is taken off; if you \
                         know its level, give it";

/// The image x ≥ 0 that best explains the counts b after a blur: it minimises
/// Σ \[m − b + b log(b/m)\] + tv · Σ √(|∇x|² + δ²), with m = psf ∗ x + background.
///
/// Without `tv` the minimiser is amplified noise, so unless a tolerance or a number of iterations is given, a solve
/// stops at the image whose estimated error is least, with [`Reason::Whitened`](crate::Reason::Whitened).
///
/// ```
/// use cycloid::model::{Deconvolution, Image};
///
/// let blurred = Image::new(vec![10.0, 10.0, 35.0, 60.0, 35.0, 10.0, 10.0], &[7])?;
/// let model = Deconvolution::builder(blurred, Image::new(vec![1.0, 2.0, 1.0], &[3])?).background(10.0).build()?;
/// let sharp = cycloid::solve(&model).tol(1e-10).run()?.x;
/// assert!((sharp[3] - 100.0).abs() < 0.01);
/// # Ok::<(), cycloid::Error>(())
/// ```
pub struct Deconvolution<'a> {
    shape: Vec<usize>,
    photons: Photons<'a>,
    convolution: Convolution,
    sensitivity: Sensitivity,
    variation: Option<Variation>,
    iterations: Option<usize>,
    estimated_background: Option<f64>,
    warnings: Vec<String>,
}

/// The settings of a [`Deconvolution`].
#[must_use = "the model is made by `build`"]
pub struct DeconvolutionBuilder<'a, 'p> {
    image: Image<'a>,
    psf: Image<'p>,
    /// `None` if it is to be estimated.
    background: Option<Cow<'a, [f64]>>,
    tv: f64,
    iterations: Option<usize>,
    boundary: Boundary,
}

impl<'a> Deconvolution<'a> {
    /// NaN pixels of the image are left out. The PSF is scaled to sum 1, and its centre is at index size/2, rounded
    /// down, as in `scipy.ndimage.convolve`. Both may be as slightly negative as noise makes them.
    pub fn builder<'p>(image: Image<'a>, psf: Image<'p>) -> DeconvolutionBuilder<'a, 'p> {
        DeconvolutionBuilder {
            image,
            psf,
            background: Some(Cow::Borrowed(&[0.0])),
            tv: 0.0,
            iterations: None,
            boundary: Boundary::default(),
        }
    }

    /// The shape of the image, and of x.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The background that [`estimate_background`](DeconvolutionBuilder::estimate_background) found.
    pub fn estimated_background(&self) -> Option<f64> {
        self.estimated_background
    }
}

impl<'a> DeconvolutionBuilder<'a, '_> {
    /// The mean count of a pixel that the object does not light. The default is 0.
    pub fn background(self, level: f64) -> Self {
        self.backgrounds(vec![level])
    }

    /// A background for each pixel.
    pub fn backgrounds(self, levels: impl Into<Cow<'a, [f64]>>) -> Self {
        Self { background: Some(levels.into()), ..self }
    }

    /// Takes the level of the darkest part of the image as the background, or 0 if the scene leaves no part unlit.
    pub fn estimate_background(self) -> Self {
        Self { background: None, ..self }
    }

    /// Runs this many iterations, and ends in success with [`Reason::Completed`](crate::Reason::Completed).
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations: Some(iterations), ..self }
    }

    /// The weight of the total variation, by default 0. A first try is 0.04/√(mean count).
    pub fn tv(self, tv: f64) -> Self {
        Self { tv, ..self }
    }

    /// What lies beyond the edges. The default is the image's reflection.
    pub fn boundary(self, boundary: Boundary) -> Self {
        Self { boundary, ..self }
    }

    /// Checks the data, and plans the transforms.
    pub fn build(self) -> Result<Deconvolution<'a>, Error> {
        let Self { image: Image { mut pixels, shape }, mut psf, background, tv, iterations, boundary } = self;
        require!(tv >= 0.0 && tv.is_finite(), "tv must be zero or a positive number, not {tv}");
        let mut warnings = check_psf(&mut psf, &shape)?;
        let n = pixels.len();
        let has_room = Vec::<f64>::new().try_reserve_exact(n.saturating_mul(MOST_IMAGES)).is_ok();
        let gigabytes = (8 * MOST_IMAGES) as f64 * n as f64 / 1e9;
        require!(has_room, "an image of {} pixels needs up to {gigabytes:.1} GB; cut it into tiles", by(&shape));
        let estimated_background = background.is_none().then(|| {
            calibration::background(&pixels, &shape).unwrap_or_else(|| {
                warnings.push(NO_GROUND.into());
                0.0
            })
        });
        let mut background = background.unwrap_or_else(|| Vec::from_iter(estimated_background).into());
        warnings.extend(lift_negatives(&mut pixels, &mut background));
        let mut photons = Photons::new(pixels, background, &|at| format!("the pixel at {}", place(&shape, at)))?;
        photons.floor = FLOOR * photons.mean();

        let convolution = Convolution::new(volume(&shape), &psf.pixels, volume(&psf.shape), boundary);
        let (mut convolver, mut sums) = (convolution.convolver(&Threads::new(Some(1))), vec![0.0; n]);
        if boundary == Boundary::Zero {
            require_light(&mut convolver, &photons, &shape)?;
        }
        let mark_good = |row: usize, marks: &mut [f64]| {
            let counts = &photons.counts[row * marks.len()..];
            marks.iter_mut().zip(counts).for_each(|(mark, count)| *mark = f64::from(!count.is_nan()));
        };
        convolver.adjoint(&mark_good, &mut sums);
        require!(sums.iter().any(|&sum| sum > UNSEEN), "the PSF sends no light to the image's good pixels");
        let sensitivity = Sensitivity::new(&photons, &sums, if tv > 0.0 { FAINT } else { UNSEEN });

        if let Some(first) = photons.counts.iter().position(|count| count.is_nan()) {
            let (count, first) = (n - photons.observed, place(&shape, first));
            warnings.push(format!("NaN pixels are left out of the fit: {count}, the first at {first}"));
        }
        if let Some(&first) = sensitivity.hidden.first().filter(|_| tv == 0.0) {
            let (count, first) = (sensitivity.hidden.len(), place(&shape, first));
            warnings.push(format!(
                "pixels whose light reaches no good pixel keep their starting value: {count}, the first at {first}; \
                 tv would fill them in"
            ));
        }
        let delta = SMOOTHING * sensitivity.level;
        let variation = (tv > 0.0).then(|| Variation::new(tv, delta, volume(&shape), boundary == Boundary::Periodic));
        drop(convolver);
        Ok(Deconvolution {
            shape,
            photons,
            convolution,
            sensitivity,
            variation,
            iterations,
            estimated_background,
            warnings,
        })
    }
}

/// Where a background was subtracted, noise dips below zero. The same constant is then added to the image and to the
/// background, which leaves x as it was; setting the dips to zero would add light. A pixel that is further below zero
/// stays so, to be refused.
fn lift_negatives(pixels: &mut Cow<[f64]>, background: &mut Cow<[f64]>) -> Option<String> {
    let count = pixels.iter().filter(|&&pixel| pixel < 0.0).count();
    let limit = (count > 0).then(|| calibration::lowest_plausible(pixels))?;
    if pixels.iter().any(|&pixel| pixel < limit) {
        pixels.to_mut().iter_mut().filter(|pixel| (limit..0.0).contains(*pixel)).for_each(|pixel| *pixel = 0.0);
        return None;
    }
    let least = pixels.iter().copied().fold(0.0, f64::min);
    pixels.to_mut().iter_mut().chain(background.to_mut()).for_each(|value| *value -= least);
    Some(format!(
        "{count} pixels are negative, down to {least:.3e}; they are taken as noise around a subtracted background"
    ))
}

/// Refuses a PSF that cannot be one, and warns of one that is probably not what was meant.
fn check_psf(psf: &mut Image, shape: &[usize]) -> Result<Vec<String>, Error> {
    let (pixels, own) = (&mut psf.pixels, &psf.shape);
    require!(
        !matches!((shape, own.len()), ([_, _, 3 | 4], 2)),
        "the image of {} looks like a colour image; deconvolve one channel at a time, or convert it to grey",
        by(shape)
    );
    require!(
        own.len() == shape.len(),
        "the image is {} but the PSF is {}; they need the same number of dimensions (to deblur each plane of a stack \
         alone, give the PSF one plane)",
        by(shape),
        by(own)
    );
    let lowest = -PSF_NOISE * pixels.iter().copied().filter(|value| value.is_finite()).fold(0.0, f64::max);
    if let Some(at) = pixels.iter().position(|value| !(lowest..f64::INFINITY).contains(value)) {
        let (value, place) = (pixels[at], place(own, at));
        return Err(Error::Input(format!(
            "the PSF is {value} at {place}, but it must be finite, and no more negative than noise makes it; set such \
             values to 0"
        )));
    }
    let mut warnings = Vec::new();
    if pixels.iter().any(|&value| value < 0.0) {
        let count = calibration::clean_psf(pixels.to_mut());
        warnings
            .push(format!("{count} values of the PSF are slightly negative; they are taken as noise, and set to 0"));
    }
    let total = crate::vector::sum(pixels);
    require!(total.is_normal(), "the PSF sums to {total}, so it cannot be scaled to sum 1");

    if own.iter().zip(shape).any(|(own, image)| own > image) {
        let (own, image) = (by(own), by(shape));
        warnings.push(format!("the PSF ({own}) is larger than the image ({image}); check that they are not swapped"));
    }
    let (size, peak) = (volume(own), crate::vector::max_abs(pixels));
    let is_central =
        |at: usize| coordinates(size, at).iter().zip(size).all(|(i, len)| i.abs_diff(len / 2) <= len / 4 + 1);
    if !(0..pixels.len()).any(|at| pixels[at] >= 0.5 * peak && is_central(at)) {
        let centre = place(own, (size[0] / 2 * size[1] + size[1] / 2) * size[2] + size[2] / 2);
        warnings
            .push(format!("the PSF is dim around its centre, at {centre}; if it is off-centre the result is shifted"));
    }
    Ok(warnings)
}

/// With darkness outside, a PSF that is off-centre leaves pixels that no image can light.
fn require_light(convolver: &mut Convolver, photons: &Photons, shape: &[usize]) -> Result<(), Error> {
    let (n, width) = (photons.counts.len(), volume(shape)[2]);
    let mut unlit = vec![None; n / width];
    let find = |row: usize, light: &mut [f64], unlit: &mut Option<usize>| {
        let is_unlit =
            |&at: &usize| light[at % width] < FLOOR && photons.counts[at] > 0.0 && photons.background(at) == 0.0;
        *unlit = (row * width..(row + 1) * width).find(is_unlit);
    };
    convolver.pass(&vec![1.0; n], &mut unlit, find, None);
    unlit.into_iter().flatten().next().map_or(Ok(()), |at| {
        Err(Error::Input(format!(
            "the pixel at {} has counts, but with this PSF and the boundary zero no light reaches it; centre the PSF, \
             give a background or use the boundary reflect",
            place(shape, at)
        )))
    })
}

impl Model for Deconvolution<'_> {
    fn objective(&self, threads: &Threads) -> Box<dyn Objective + Send + '_> {
        Box::new(Blur {
            model: self,
            convolver: self.convolution.convolver(threads),
            variation: self.variation.clone(),
            rows: vec![Row::default(); self.convolution.rows().0],
            ending: Ending::new(self, self.iterations, self.variation.is_some()),
            responses: Counts::default(),
        })
    }

    fn start(&self) -> Vec<f64> {
        vec![self.sensitivity.level; self.photons.counts.len()]
    }

    fn domain(&self) -> Domain {
        Domain::Orthant
    }

    fn default_tol(&self) -> f64 {
        if self.iterations.is_some() { 0.0 } else { IMAGING_TOL }
    }

    fn unit(&self) -> f64 {
        self.photons.unit()
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}

struct Blur<'m> {
    model: &'m Deconvolution<'m>,
    convolver: Convolver<'m>,
    variation: Option<Variation>,
    rows: Vec<Row>,
    ending: Ending<'m>,
    responses: Counts,
}

/// What the last evaluation found in one row of the image.
#[derive(Clone, Default)]
struct Row {
    deviance: f64,
    floored: f64,
    /// Kept only while noise is followed.
    means: Vec<f32>,
}

impl Objective for Blur<'_> {
    fn eval(&mut self, x: &[f64], mut grad: Option<&mut [f64]>) -> Result<f64, UserError> {
        let Deconvolution { photons, sensitivity, .. } = self.model;
        let visit = |index: usize, pixels: &mut [f64], row: &mut Row| {
            let first = index * pixels.len();
            row.floored = photons.means(first, pixels);
            photons.keep(pixels, &mut row.means);
            row.deviance = photons.deviance(first, pixels);
        };
        self.convolver.pass(x, &mut self.rows, visit, grad.as_deref_mut());
        let mut value = self.rows.iter().map(|row| row.deviance).sum();
        match (&mut self.variation, grad) {
            (Some(variation), grad) => value += variation.eval(x, grad),
            (None, Some(grad)) => sensitivity.hidden.iter().for_each(|&j| grad[j] = 0.0),
            (None, None) => {}
        }
        Ok(value)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn certificate(&self) -> Certificate {
        Certificate::Cheap
    }

    fn lower_bound(&mut self, x: &[f64], fun: f64, grad: &[f64]) -> Result<Option<Bound>, UserError> {
        let Deconvolution { photons, sensitivity, variation, .. } = self.model;
        // The darkest pixel of x* is below ten times the flat start, and no other exceeds it by more than the variation.
        let ceiling = variation.as_ref().map_or(0.0, |variation| 10.0 * sensitivity.level + fun / variation.weight);
        let floored = self.rows.iter().map(|row| row.floored).sum();
        Ok(Some(sensitivity.bound(photons, x, fun, grad, ceiling, floored)))
    }

    fn review(&mut self, run: &Review) -> Result<Option<Verdict>, UserError> {
        self.ending.review(run)
    }

    fn extra_work(&self) -> Counts {
        self.responses
    }

    fn structure(&mut self) -> Option<Structure<'_>> {
        Some(Structure::nonnegative(self))
    }
}

impl Nonnegative for Blur<'_> {
    fn unknowns(&mut self) -> Unknowns<'_> {
        let Deconvolution { convolution, photons, sensitivity, .. } = self.model;
        let room = MOST_IMAGES.saturating_sub(FIXED_IMAGES + convolution.storage() / photons.counts.len());
        Unknowns::Intensities {
            preconditioner: sensitivity.preconditioner.clone(),
            pairs: (room / 2).clamp(3, MOST_PAIRS),
        }
    }

    fn counted(&mut self) -> Option<&mut dyn Counted> {
        self.variation.is_none().then_some(self)
    }
}

impl Counted for Blur<'_> {
    fn counts(&self) -> &[f64] {
        &self.model.photons.counts
    }

    fn acquisition(&self) -> Acquisition {
        self.model.sensitivity.acquisition(self.model.iterations)
    }

    fn unprocessed(&self, probe: &[f32]) -> Option<Unprocessed> {
        let photons = &self.model.photons;
        let pixel = |(at, &count): (usize, &f64)| match count - photons.background(at) {
            light if light <= 0.0 => (0.0, 0.0),
            light => (light, (count * photons.mean()).sqrt() * f64::from(probe[at])),
        };
        let (x, dx) = photons.counts.iter().enumerate().map(pixel).unzip();
        Some(Unprocessed { x, dx })
    }

    fn prepare(&mut self) {
        let width = self.model.convolution.rows().1;
        self.rows.iter_mut().for_each(|row| row.means.resize(width, 0.0));
        self.ending.needs_target = false;
    }

    fn respond(&mut self, Response { probe, dx, dgrad, energies, .. }: Response) {
        let Deconvolution { photons, sensitivity, convolution, .. } = self.model;
        let width = convolution.rows().1;
        let mut rows: Vec<_> = self.rows.iter().zip(energies.chunks_mut(width)).collect();
        self.convolver.pass(
            dx,
            &mut rows,
            |index, changes, (row, energies)| photons.respond(index * width, &row.means, probe, changes, energies),
            Some(dgrad),
        );
        sensitivity.hidden.iter().for_each(|&j| dgrad[j] = 0.0);
        self.responses.nhev += 1;
    }
}
