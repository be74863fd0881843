//! `cycloid deconvolve`: deblur an image or a stack.

mod parts;

use std::path::{Path, PathBuf};

use cycloid::model::{Boundary, Deconvolution, Image};
use serde_json::{Value, json};

use crate::data::image::{self, Picture};
use crate::error::{Error, Result, require};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Solved, Status, non_negative};
use crate::output::{ImageFile, text};
use crate::signals;
use parts::{Companion, Division, Part, Place};

const EXAMPLES: &str = "Examples:
  cycloid deconvolve examples/blurred.png --psf gaussian:sigma=2 --background 1 --out sharp.tif
  cycloid deconvolve stack.tif --psf bead.tif --tv 0.002 --out sharp.tif
  cycloid deconvolve field.fits --psf psf.fits --background auto --out sharp.fits

With no --tv, --iterations, --tol or --max-iter, it stops at the image whose estimated error is least.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A TIFF, FITS or PNG file. Its frames, channels and series are deblurred one by one
    image: PathBuf,
    /// The point spread function: an image centred at size/2, or gaussian:sigma=2 (for a stack, add ,sigma-z=5)
    #[arg(long)]
    psf: PathBuf,
    /// The result: a TIFF or FITS file of floats, or a PNG file of whole numbers
    #[arg(long, value_name = "IMAGE", required_unless_present_any = ["json", "report"])]
    out: Option<PathBuf>,
    /// The mean count of a pixel that the object does not light: a number, an image, or auto for the unlit ground's
    #[arg(long, value_name = "LEVEL", default_value = "0", allow_negative_numbers = true)]
    background: PathBuf,
    /// The weight of the total variation, which keeps edges and flattens noise. A first try is 0.04/√(mean count)
    #[arg(long, default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    tv: f64,
    /// Run this many iterations, and count that as a success
    #[arg(long, value_name = "N", conflicts_with_all = ["tol", "max_iter"])]
    iterations: Option<usize>,
    /// What lies beyond the edges: reflect, periodic or zero
    #[arg(long, default_value = "reflect")]
    boundary: Boundary,
    /// An image that is not zero at the bad pixels, which are left out of the fit as NaN pixels are
    #[arg(long, value_name = "IMAGE")]
    mask: Option<PathBuf>,
    /// Take only this channel: its number from 1, its name, or red, green or blue
    #[arg(long)]
    channel: Option<String>,
    /// In a PNG result, keep the input's bit depth by cutting off brighter values
    #[arg(long)]
    clip: bool,
    #[command(flatten)]
    solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
}

enum Psf<'a> {
    Spelled(&'a str),
    File(Companion<'a>),
}

enum Background<'a> {
    Level(f64),
    Auto,
    File(Companion<'a>),
}

/// All that has been read.
struct Inputs<'a> {
    arguments: &'a Arguments,
    series: Vec<Picture>,
    divisions: Vec<Division>,
    psf: Psf<'a>,
    background: Background<'a>,
    mask: Option<Companion<'a>>,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { image: path, psf, background, mask, .. } = arguments;
    let files: Vec<&Path> = [path, psf, background].into_iter().chain(mask).map(PathBuf::as_path).collect();
    let mut job = Job::new(format!("The deconvolution of {}", path.display()), &arguments.job, &files)?;
    let out = job.output(arguments.out.as_deref())?;
    let inputs = Inputs::read(arguments, &mut job)?;
    let blurred = inputs.wanted(inputs.series.clone());
    let out = out.map(|file| ImageFile::new(file, &blurred, arguments.clip)).transpose()?;
    let parts = inputs.parts();
    let places: Vec<Place> = parts.iter().map(|(series, part)| inputs.place(*series, part)).collect();
    if places.len() > 1 {
        require!(
            arguments.solve.checkpoint.is_none(),
            "--checkpoint holds one run, but the file has {} images",
            places.len()
        );
        // A fault in the last frame should not come to light after the work on all the others.
        places.iter().try_for_each(|&place| inputs.model(place).map(drop))?;
    }

    let (mut sharp, mut reports, mut told) = (inputs.series.clone(), Vec::new(), None);
    for &place in &places {
        let model = inputs.model(place)?;
        let solved = job.solve(&arguments.solve, || cycloid::solve(&model))?;
        let best = solved.best();
        place.division.scatter(&best.x, &mut sharp[place.series], place.part);
        reports.push(json!({
            "name": place.part.name.join(", "),
            "success": best.success(),
            "reason": best.reason.name(),
            "message": best.message,
            "nit": best.nit,
            "background": model.estimated_background(),
        }));
        // The verdict is that of the first part, or of the first that fell short.
        if told.as_ref().is_none_or(|(_, told): &(_, Solved)| told.best().success() && !best.success())
            || signals::interrupted()
        {
            told = Some((place, solved));
        }
        if signals::interrupted() {
            break;
        }
    }
    let (place, solved) = told.expect("a file has at least one image");
    if reports.len() < places.len() {
        job.warn(format!("{} of the {} images are left as they were", places.len() - reports.len(), places.len()));
    }
    let sharp = inputs.wanted(sharp);
    if let Some(out) = out {
        let outcome = out.save(&sharp).map(|warning| warning.into_iter().for_each(|warning| job.warn(warning)));
        job.saved(outcome);
    }
    let (shape, name) = (place.division.shape(place.picture), place.part.name.join(", "));
    let answer = answer(&blurred, &sharp, reports, &name, arguments.job.json);
    job.finish_solve(&solved, answer, |page| {
        let shown = if places.len() > 1 { format!("; {name} is shown") } else { String::new() };
        page.subject(&format!("{} pixels, with the PSF {}{shown}", place.picture.size(), psf.display()));
        let (best, counts) = (solved.best(), inputs.counts(place)?);
        if arguments.tv == 0.0 {
            page.deviance_per_pixel(best.fun, &counts);
        } else {
            page.fact("objective", text::number(best.fun));
        }
        page.images(&shape, &[("Result", &best.x), ("Blurred", &counts)]);
        Ok(())
    })
}

/// `reports` has an object for each part, and the verdict that follows is of the part `told`.
fn answer(blurred: &[Picture], sharp: &[Picture], reports: Vec<Value>, told: &str, wants_json: bool) -> Answer {
    let sizes: Vec<String> =
        sharp.iter().map(|picture| format!("{} ({})", picture.size(), picture.axis_names())).collect();
    let pixels =
        |series: &'_ [Picture]| -> Vec<f64> { series.iter().flat_map(|picture| &picture.pixels).copied().collect() };
    let levels: Vec<f64> = reports.iter().filter_map(|report| report["background"].as_f64()).collect();
    let mut facts =
        vec![("size", sizes.join(", ")), ("blurred", range(&pixels(blurred))), ("result", range(&pixels(sharp)))];
    let mut json = json!({ "shape": sharp[0].shape(), "axes": sharp[0].axis_names() });
    match levels[..] {
        [] => {}
        [level] => {
            facts.push(("background", format!("{} (estimated)", text::number(level))));
            json["background"] = level.into();
        }
        _ => facts.push(("background", format!("{} (estimated)", range(&levels)))),
    }
    if reports.len() > 1 {
        facts.push(("images", format!("{}, deblurred one by one; the status below is that of {told}", reports.len())));
        json["images"] = reports.into();
    }
    if wants_json {
        json["x"] = pixels(sharp).into();
    }
    Answer { text: text::facts(facts), json }
}

impl<'a> Inputs<'a> {
    fn read(arguments: &'a Arguments, job: &mut Job) -> Result<Self> {
        let Arguments { image: path, psf, background, mask, channel, .. } = arguments;
        let series = image::read(path)?;
        let is_spelled = |text: &&str| !psf.exists() && text.to_lowercase().split(':').next() == Some("gaussian");
        let psf = match psf.to_str().filter(is_spelled) {
            Some(text) => Psf::Spelled(text),
            None => Psf::File(Companion::read(psf, &series)?),
        };
        let text = background.to_str().unwrap_or_default();
        let background = match text.parse() {
            Ok(level) => Background::Level(level),
            Err(_) if text.eq_ignore_ascii_case("auto") => Background::Auto,
            Err(_) => Background::File(Companion::read(background, &series)?),
        };
        let mask = mask.as_deref().map(|path| Companion::read(path, &series)).transpose()?;
        let mut divisions = Vec::new();
        for (index, picture) in series.iter().enumerate() {
            let is_deep = match &psf {
                Psf::Spelled(text) => text.to_lowercase().contains("sigma-z").then_some(true),
                Psf::File(file) => Some(file.of_series(index).depth_axis().is_some()),
            };
            let depth = match (is_deep, picture.depth_axis()) {
                (Some(false), _) => None,
                // Programs often save the planes of a stack as frames.
                (Some(true), None) => picture.find('T').or(picture.find('E')).inspect(|&axis| {
                    let name = picture.axes[axis].name;
                    job.warn(format!(
                        "the PSF has depth but the image has no axis Z, so its axis {name} is taken for one"
                    ));
                }),
                (_, depth) => depth,
            };
            divisions.push(Division::new(picture, depth, channel.as_deref())?);
        }
        Ok(Self { arguments, series, divisions, psf, background, mask })
    }

    /// Each with the number of its series.
    fn parts(&self) -> Vec<(usize, Part)> {
        let mut all = Vec::new();
        for (series, (picture, division)) in self.series.iter().zip(&self.divisions).enumerate() {
            for mut part in division.parts(picture) {
                part.name.splice(..0, (self.series.len() > 1).then(|| format!("series {}", series + 1)));
                all.push((series, part));
            }
        }
        all
    }

    fn place<'p>(&'p self, series: usize, part: &'p Part) -> Place<'p> {
        Place { series, picture: &self.series[series], division: &self.divisions[series], part }
    }

    /// Series like the input's, with only the channel that was asked for.
    fn wanted(&self, mut series: Vec<Picture>) -> Vec<Picture> {
        for (picture, division) in series.iter_mut().zip(&self.divisions) {
            if let Some((axis, step)) = division.channel {
                picture.keep(axis, step..step + 1);
            }
        }
        series
    }

    fn counts(&self, place: Place) -> Result<Vec<f64>> {
        let mut counts = place.division.gather(place.picture, place.part);
        if let Some(mask) = &self.mask {
            let marked = counts.iter_mut().zip(mask.spread(place)?).filter(|(_, mark)| *mark != 0.0);
            marked.for_each(|(count, _)| *count = f64::NAN);
        }
        Ok(counts)
    }

    fn model(&self, place: Place) -> Result<Deconvolution<'static>> {
        let shape = place.division.shape(place.picture);
        let observed = Image::new(self.counts(place)?, &shape)?;
        let psf = match &self.psf {
            Psf::Spelled(text) => observed.point_spread(text)?,
            Psf::File(file) => {
                // For a flat image with channels, the pages of the PSF are those of the channels.
                let depth = file.of_series(place.series).depth_axis().filter(|_| shape.len() == 3);
                let (pixels, shape) = file.pick(place, depth)?;
                Image::new(pixels, &shape)?
            }
        };
        let builder = Deconvolution::builder(observed, psf).tv(self.arguments.tv).boundary(self.arguments.boundary);
        let mut builder = match &self.background {
            Background::Level(level) => builder.background(*level),
            Background::Auto => builder.estimate_background(),
            Background::File(file) => builder.backgrounds(file.spread(place)?),
        };
        if let Some(iterations) = self.arguments.iterations {
            builder = builder.iterations(iterations);
        }
        builder.build().map_err(|cause| match place.part.name.as_slice() {
            [] => cause.into(),
            name => Error(format!("{}: {cause}", name.join(", "))),
        })
    }
}

fn range(pixels: &[f64]) -> String {
    let good = || pixels.iter().copied().filter(|pixel| !pixel.is_nan());
    let mean = good().sum::<f64>() / good().count() as f64;
    let [least, most, mean] =
        [good().fold(f64::INFINITY, f64::min), good().fold(f64::NEG_INFINITY, f64::max), mean].map(text::number);
    format!("from {least} to {most}, mean {mean}")
}
