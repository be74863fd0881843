//! `cycloid deconvolve`: deblur an image or a stack.

use std::path::{Path, PathBuf};

use cycloid::model::{Boundary, Deconvolution, Image};
use serde_json::json;

use crate::data::image::{self, Channel, Picture};
use crate::error::{Result, require};
use crate::job::{Answer, Job, JobFlags, SolveFlags, Status, non_negative};
use crate::output::{ImageFile, text};

const EXAMPLES: &str = "Examples:
  cycloid deconvolve examples/blurred.png --psf gaussian:sigma=2 --background 1 --out sharp.tif
  cycloid deconvolve stack.tif --psf bead.tif --tv 0.002 --out sharp.tif

With no --tv, --tol or --max-iter, it stops where the residual looks like white noise, before noise grows.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Arguments {
    /// A PNG or TIFF file of counts. The pages of a TIFF file are the planes of a stack
    image: PathBuf,
    /// The point spread function: an image centred at size/2, or gaussian:sigma=2 (for a stack, add ,sigma-z=5)
    #[arg(long)]
    psf: PathBuf,
    /// The result: a TIFF file of floats, or a PNG file of whole numbers
    #[arg(long, value_name = "IMAGE", required_unless_present_any = ["json", "report"])]
    out: Option<PathBuf>,
    /// The mean count of a pixel that the object does not light: a number, or an image
    #[arg(long, value_name = "LEVEL", default_value = "0", allow_negative_numbers = true)]
    background: PathBuf,
    /// The weight of the total variation, which keeps edges and flattens noise. A first try is 0.04/√(mean count)
    #[arg(long, default_value = "0", value_parser = non_negative, allow_negative_numbers = true)]
    tv: f64,
    /// What lies beyond the edges: reflect, periodic or zero
    #[arg(long, default_value = "reflect")]
    boundary: Boundary,
    /// An image that is not zero at the bad pixels, which are left out of the fit as NaN pixels are
    #[arg(long, value_name = "IMAGE")]
    mask: Option<PathBuf>,
    /// The channel to take from colour images
    #[arg(long, value_enum, ignore_case = true)]
    channel: Option<Channel>,
    /// In a PNG result, keep the input's bit depth by cutting off brighter values
    #[arg(long)]
    clip: bool,
    #[command(flatten)]
    solve: SolveFlags,
    #[command(flatten)]
    job: JobFlags,
}

pub(super) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { image: path, psf, background, mask, .. } = arguments;
    let inputs: Vec<&Path> = [path, psf, background].into_iter().chain(mask).map(PathBuf::as_path).collect();
    let mut job = Job::new(format!("The deconvolution of {}", path.display()), &arguments.job, &inputs)?;
    let out = job.output(arguments.out.as_deref())?;
    let mut blurred = image::read(path, arguments.channel)?;
    let out = out.map(|file| ImageFile::new(file, &blurred, arguments.clip)).transpose()?;
    if let Some(mask) = mask {
        let marks = arguments.companion(mask, &blurred)?;
        blurred.pixels.iter_mut().zip(marks).filter(|(_, mark)| *mark != 0.0).for_each(|(pixel, _)| *pixel = f64::NAN);
    }
    let model = arguments.model(&blurred)?;
    let solved = job.solve(&arguments.solve, || cycloid::solve(&model))?;
    let (shape, sharp) = (model.shape(), &solved.best().x);
    if let Some(out) = out {
        let outcome = out.save(sharp).map(|warning| warning.into_iter().for_each(|warning| job.warn(warning)));
        job.saved(outcome);
    }
    let facts = [("size", blurred.size()), ("blurred", range(&blurred.pixels)), ("result", range(sharp))];
    job.finish_solve(&solved, Answer { text: text::facts(facts), json: json!({ "shape": shape }) }, |page| {
        page.subject(&format!("{} pixels, with the PSF {}", blurred.size(), psf.display()));
        page.images(shape, &[("Blurred", &blurred.pixels), ("Result", sharp)]);
        Ok(())
    })
}

impl Arguments {
    fn model<'a>(&self, blurred: &'a Picture) -> Result<Deconvolution<'a>> {
        let observed = Image::new(&blurred.pixels, &blurred.shape)?;
        let is_spelled = |text: &&str| !self.psf.exists() && text.to_lowercase().split(':').next() == Some("gaussian");
        let psf = match self.psf.to_str().filter(is_spelled) {
            Some(text) => observed.point_spread(text)?,
            None => image::read(&self.psf, self.channel).and_then(|psf| Ok(Image::new(psf.pixels, &psf.shape)?))?,
        };
        let background = match self.background.to_str().and_then(|text| text.parse().ok()) {
            Some(level) => vec![level],
            None => self.companion(&self.background, blurred)?,
        };
        Ok(Deconvolution::builder(observed, psf).backgrounds(background).tv(self.tv).boundary(self.boundary).build()?)
    }

    /// A value for each pixel of the image, from a file of the same size or of one of its planes.
    fn companion(&self, path: &Path, blurred: &Picture) -> Result<Vec<f64>> {
        let own = image::read(path, self.channel)?;
        let fits = blurred.shape.ends_with(&own.shape);
        require!(fits, "{} is {}, but the image is {}", path.display(), own.size(), blurred.size());
        Ok(own.pixels.repeat(blurred.pixels.len() / own.pixels.len()))
    }
}

fn range(pixels: &[f64]) -> String {
    let good = || pixels.iter().copied().filter(|pixel| !pixel.is_nan());
    let mean = good().sum::<f64>() / good().count() as f64;
    let [least, most, mean] =
        [good().fold(f64::INFINITY, f64::min), good().fold(0.0, f64::max), mean].map(text::number);
    format!("from {least} to {most}, mean {mean}")
}
