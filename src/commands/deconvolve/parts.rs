//! The parts of a series that are deblurred one by one, and what a PSF, a mask or a background holds for each.

use std::path::Path;

use crate::data::image::{self, Axis, Origin, Picture};
use crate::error::{Result, quoted, refuse, require};

/// How a series falls into parts. Light passes along the axes of space, and along no other.
pub(super) struct Division {
    /// Places among the series' axes: (Z), Y, X.
    space: Vec<usize>,
    apart: Vec<usize>,
    /// The place of the channels' axis, and the one channel that is wanted.
    pub channel: Option<(usize, usize)>,
    /// Of a part's pixels, from its first.
    offsets: Vec<usize>,
}

/// One image or stack of a series.
pub(super) struct Part {
    /// A step for each of the series' axes, which is 0 along those of space.
    steps: Vec<usize>,
    start: usize,
    /// Such as "frame 3, channel 2", counted from 1.
    pub name: Vec<String>,
}

impl Division {
    pub(super) fn new(picture: &Picture, depth: Option<usize>, channel: Option<&str>) -> Result<Self> {
        let space: Vec<usize> = [depth, picture.find('Y'), picture.find('X')].into_iter().flatten().collect();
        let apart = (0..picture.axes.len()).filter(|axis| !space.contains(axis) && picture.axes[*axis].len > 1);
        let channel = channel.map(|name| find_channel(picture, name)).transpose()?.flatten();
        Ok(Self { apart: apart.collect(), offsets: picture.offsets(&space), space, channel })
    }

    pub(super) fn shape(&self, picture: &Picture) -> Vec<usize> {
        self.space.iter().map(|&axis| picture.axes[axis].len).collect()
    }

    pub(super) fn parts(&self, picture: &Picture) -> Vec<Part> {
        let part = |start: usize| {
            let steps: Vec<usize> =
                (0..picture.axes.len()).map(|axis| start / picture.stride(axis) % picture.axes[axis].len).collect();
            let name = self.apart.iter().map(|&axis| format!("{} {}", picture.axes[axis].noun(), steps[axis] + 1));
            Part { name: name.collect(), steps, start }
        };
        let is_wanted = |part: &Part| self.channel.is_none_or(|(axis, step)| part.steps[axis] == step);
        picture.offsets(&self.apart).into_iter().map(part).filter(is_wanted).collect()
    }

    pub(super) fn gather(&self, picture: &Picture, part: &Part) -> Vec<f64> {
        self.offsets.iter().map(|offset| picture.pixels[part.start + offset]).collect()
    }

    pub(super) fn scatter(&self, values: &[f64], picture: &mut Picture, part: &Part) {
        self.offsets.iter().zip(values).for_each(|(offset, value)| picture.pixels[part.start + offset] = *value);
    }
}

/// A grey image is the same in every colour, so it has no channel to take.
fn find_channel(picture: &Picture, name: &str) -> Result<Option<(usize, usize)>> {
    let colour = ["red", "green", "blue"].iter().position(|colour| colour.eq_ignore_ascii_case(name));
    let stated = if let Origin::Ome(image) = &picture.origin { image.channel_named(name) } else { None };
    let (channels, colours) = (picture.find('C'), picture.find('S'));
    let axis = if colour.is_some() && stated.is_none() { colours.or(channels) } else { channels.or(colours) };
    let count = axis.map_or(1, |axis| picture.axes[axis].len);
    match stated.or(colour).or_else(|| name.parse::<usize>().ok()?.checked_sub(1)) {
        Some(step) if step < count || (axis.is_none() && colour.is_some()) => Ok(axis.map(|axis| (axis, step))),
        _ => refuse!(
            "there is no channel {}; give a number from 1 to {count}, a channel's name, or red, green or blue",
            quoted(name)
        ),
    }
}

/// A file that goes with the image. Along each axis that is deblurred apart it has one step, or as many as the image.
pub(super) struct Companion<'p> {
    path: &'p Path,
    series: Vec<Picture>,
}

/// A part of a series, with all that is needed to find its like in a [`Companion`].
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub series: usize,
    pub picture: &'a Picture,
    pub division: &'a Division,
    pub part: &'a Part,
}

impl<'p> Companion<'p> {
    pub(super) fn read(path: &'p Path, image: &[Picture]) -> Result<Self> {
        let mut series = image::read(path)?;
        let (own, wanted) = (series.len(), image.len());
        require!(
            own == 1 || own == wanted,
            "{} has {own} series, but the image has {wanted}; give one, or one for each",
            path.display()
        );
        for (own, picture) in series.iter_mut().zip(image).filter(|(own, picture)| own.shape() == picture.shape()) {
            own.axes.clone_from(&picture.axes);
        }
        Ok(Self { path, series })
    }

    pub(super) fn of_series(&self, series: usize) -> &Picture {
        &self.series[series % self.series.len()]
    }

    /// The values and their shape. `depth` is the companion's own axis through a stack.
    pub(super) fn pick(&self, place: Place, depth: Option<usize>) -> Result<(Vec<f64>, Vec<usize>)> {
        let (own, Place { picture, part, .. }) = (self.of_series(place.series), place);
        let (division, mut unused) = (Division::new(own, depth, None)?, place.division.apart.clone());
        let mut start = 0;
        for &axis in &division.apart {
            let wanted = own.axes[axis];
            let agrees = |other: Axis| {
                let is_alike = other.name == wanted.name || (other.is_channel() && wanted.is_channel());
                other.len == wanted.len && (is_alike || matches!(wanted.name, 'Q' | 'I' | 'Z'))
            };
            let Some(at) = unused.iter().position(|&other| agrees(picture.axes[other])) else {
                return Err(self.misfit(place));
            };
            start += own.stride(axis) * part.steps[unused.remove(at)];
        }
        Ok((division.offsets.iter().map(|offset| own.pixels[start + offset]).collect(), division.shape(own)))
    }

    /// A value for each pixel of the part. One plane serves a whole stack.
    pub(super) fn spread(&self, place: Place) -> Result<Vec<f64>> {
        let (own, shape) = (self.of_series(place.series), place.division.shape(place.picture));
        let depth = match own.axes == place.picture.axes {
            true => place.division.space.first().copied(),
            false => own.depth_axis().filter(|&axis| own.axes[axis].len == shape[0]),
        };
        let (values, own_shape) = self.pick(place, depth.filter(|_| shape.len() == 3))?;
        if !shape.ends_with(&own_shape) {
            return Err(self.misfit(place));
        }
        Ok(values.repeat(place.division.offsets.len() / values.len()))
    }

    fn misfit(&self, Place { series, picture, .. }: Place) -> crate::error::Error {
        let [own, image] =
            [self.of_series(series), picture].map(|picture| format!("{} ({})", picture.size(), picture.axis_names()));
        crate::error::Error(format!("{} is {own}, but the image is {image}", self.path.display()))
    }
}
