//! An array of values with named axes.

use std::ops::Range;

use super::description::OmeImage;

/// An axis, named by tifffile's letters: X, Y and Z in space, T for time, C for channels, S for the colours of a pixel,
/// E for a spectrum, and Q or I where the file does not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Axis {
    pub name: char,
    pub len: usize,
}

impl Axis {
    pub(crate) fn is_in_plane(self) -> bool {
        matches!(self.name, 'X' | 'Y')
    }

    pub(crate) fn is_channel(self) -> bool {
        matches!(self.name, 'C' | 'S')
    }

    /// What one step along it is called.
    pub(crate) fn noun(self) -> &'static str {
        match self.name {
            'T' => "frame",
            'C' | 'S' => "channel",
            'Z' | 'E' => "plane",
            _ => "image",
        }
    }
}

/// Pixels to the unit, as fractions, and TIFF's code of the unit.
#[derive(Clone, Copy)]
pub(crate) struct Resolution {
    pub x: [u32; 2],
    pub y: [u32; 2],
    pub unit: u16,
}

impl Resolution {
    pub(crate) const INCH: u16 = 2;
    pub(crate) const CENTIMETRE: u16 = 3;
}

/// What a file says beyond the axes, kept for a result of the same kind.
#[derive(Clone, Default)]
pub(crate) enum Origin {
    #[default]
    Plain,
    /// The lines of ImageJ's description that hold for the result too.
    ImageJ(Vec<String>),
    Ome(OmeImage),
    Tifffile(serde_json::Map<String, serde_json::Value>),
    /// The cards of the image's header, and those of the file's primary header if that holds no image.
    Fits {
        cards: Vec<String>,
        primary: Option<Vec<String>>,
    },
}

/// One series of a file. It has one axis X and one Y.
#[derive(Clone)]
pub(crate) struct Picture {
    /// With the last axis varying fastest. A fully transparent or blank pixel is NaN.
    pub pixels: Vec<f64>,
    pub axes: Vec<Axis>,
    /// The bits of a stored value.
    pub depth: u8,
    pub resolution: Option<Resolution>,
    pub origin: Origin,
}

impl Picture {
    pub(crate) fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    pub(crate) fn size(&self) -> String {
        self.axes.iter().map(|axis| axis.len.to_string()).collect::<Vec<_>>().join(" × ")
    }

    pub(crate) fn axis_names(&self) -> String {
        self.axes.iter().map(|axis| axis.name).collect()
    }

    /// The place among the axes of the last one with this name, if it has more than one step or lies in the plane.
    pub(crate) fn find(&self, name: char) -> Option<usize> {
        self.axes.iter().rposition(|axis| axis.name == name && (axis.len > 1 || axis.is_in_plane()))
    }

    /// The axis that runs through the planes of a stack. One without a name is taken for it.
    pub(crate) fn depth_axis(&self) -> Option<usize> {
        self.find('Z').or_else(|| self.find('Q')).or_else(|| self.find('I'))
    }

    pub(crate) fn stride(&self, axis: usize) -> usize {
        self.axes[axis + 1..].iter().map(|axis| axis.len).product()
    }

    /// The places in `pixels` of all steps along these axes, the last varying fastest.
    pub(crate) fn offsets(&self, axes: &[usize]) -> Vec<usize> {
        axes.iter().fold(vec![0], |outer, &axis| {
            let (len, stride) = (self.axes[axis].len, self.stride(axis));
            outer.iter().flat_map(|start| (0..len).map(move |step| start + step * stride)).collect()
        })
    }

    /// Keeps these steps along an axis, and the axis itself only if they are several.
    pub(crate) fn keep(&mut self, axis: usize, steps: Range<usize>) {
        let (len, stride) = (self.axes[axis].len, self.stride(axis));
        let runs = self.pixels.chunks(len * stride).map(|run| &run[steps.start * stride..steps.end * stride]);
        self.pixels = runs.flatten().copied().collect();
        if let (Origin::Ome(image), 'C') = (&mut self.origin, self.axes[axis].name) {
            image.channels = image.channels.get(steps.clone()).unwrap_or_default().to_vec();
        }
        self.axes[axis].len = steps.len();
        if steps.len() == 1 {
            self.axes.remove(axis);
        }
    }

    /// Takes the last value of each pixel for its opacity.
    pub(super) fn remove_alpha(&mut self) {
        let Some(axis) = self.find('S').filter(|&axis| self.stride(axis) == 1) else { return };
        let samples = self.axes[axis].len;
        self.pixels
            .chunks_mut(samples)
            .filter(|pixel| pixel[samples - 1] == 0.0)
            .for_each(|pixel| pixel.fill(f64::NAN));
        self.keep(axis, 0..samples - 1);
    }

    /// Grey that is stored as colour is grey.
    pub(super) fn merge_equal_colours(&mut self) {
        let Some(axis) = self.find('S').filter(|&axis| self.stride(axis) == 1) else { return };
        let is_grey = |pixel: &[f64]| pixel.iter().all(|value| value.to_bits() == pixel[0].to_bits());
        if self.pixels.chunks(self.axes[axis].len).all(is_grey) {
            self.keep(axis, 0..1);
        }
    }
}
