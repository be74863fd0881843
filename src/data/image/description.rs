//! What ImageJ, OME and tifffile write in a TIFF file's description: which pages make a series, and along which axes.

use std::fmt::Write;

use serde_json::{Map, Value};

use super::tiff::Page;
use super::{Axis, Origin, Outcome, Picture, count_values};

/// The keys of ImageJ's description for the axes, from the slowest.
const IMAGEJ_AXES: [(char, &str); 3] = [('T', "frames"), ('Z', "slices"), ('C', "channels")];
/// Those that tell of the stored values, and so do not hold for a result.
const IMAGEJ_VALUES: [&str; 11] = ["ImageJ", "images", "min", "max", "cf", "c0", "c1", "c2", "c3", "c4", "vunit"];

type Attributes = Vec<(String, String)>;

#[derive(Clone)]
pub(crate) struct OmeImage {
    name: String,
    /// The sizes of a pixel and the time between frames, with their units.
    scales: Attributes,
    pub(super) channels: Vec<Attributes>,
}

impl OmeImage {
    pub(crate) fn channel_named(&self, name: &str) -> Option<usize> {
        let is_named = |(key, value): &(String, String)| key == "Name" && value.eq_ignore_ascii_case(name);
        self.channels.iter().position(|channel| channel.iter().any(is_named))
    }
}

pub(super) struct Series {
    pub axes: Vec<Axis>,
    /// In the order of the axes, and all of one form. A single page may stand for planes that follow its own.
    pub pages: Vec<usize>,
    pub origin: Origin,
}

impl Series {
    /// These pages along the `outer` axes.
    fn new(outer: impl IntoIterator<Item = Axis>, pages: Vec<usize>, all: &[Page], origin: Origin) -> Self {
        let axes = outer.into_iter().filter(|axis| axis.len > 1).chain(all[pages[0]].form.axes.iter().copied());
        Self { axes: axes.collect(), pages, origin }
    }

    fn check(self, all: &[Page]) -> Outcome<Self> {
        let form = &all[self.pages[0]].form;
        let (values, held) = (count_values(self.axes.iter().map(|axis| axis.len), 0)?, self.pages.len());
        if self.pages.iter().any(|&page| all[page].form != *form) {
            return Err("the planes of one series differ in size or type; save it again".into());
        }
        if !values.is_multiple_of(form.values()) || (held > 1 && held * form.values() != values) {
            return Err(
                format!("it should hold {} pages, but has {held}; save it again", values / form.values()).into()
            );
        }
        Ok(self)
    }
}

pub(super) fn series(pages: &[Page]) -> Outcome<Vec<Series>> {
    let first = &pages.first().ok_or("it holds only thumbnails")?.description;
    let all = if first.starts_with("ImageJ=") {
        vec![imagej(first, pages)]
    } else if first.trim_end().ends_with("OME>") {
        ome(first, pages)?
    } else {
        let mut all: Vec<Series> = Vec::new();
        while let Some(start) =
            Some(all.last().map_or(0, |last| last.pages[0] + last.pages.len())).filter(|&at| at < pages.len())
        {
            let follows = |page: &&Page| page.form == pages[start].form && tifffile_fields(page).is_none();
            let run = start..start + 1 + pages[start + 1..].iter().take_while(follows).count();
            let plain =
                || Series::new([Axis { name: 'Q', len: run.len() }], run.clone().collect(), pages, Origin::Plain);
            all.push(tifffile(&pages[start], run.clone().collect()).unwrap_or_else(plain));
        }
        join_planes(all, pages)
    };
    all.into_iter().map(|series| series.check(pages)).collect()
}

/// A stack that was written plane by plane is, to tifffile, a series for each plane.
fn join_planes(all: Vec<Series>, pages: &[Page]) -> Vec<Series> {
    let is_plane = |series: &Series| series.axes == pages[0].form.axes && pages[series.pages[0]].form == pages[0].form;
    if all.len() == 1 || !all.iter().all(is_plane) {
        return all;
    }
    vec![Series::new([Axis { name: 'Q', len: pages.len() }], (0..pages.len()).collect(), pages, Origin::Plain)]
}

fn imagej(description: &str, pages: &[Page]) -> Series {
    let entries = || description.lines().filter_map(|line| line.split_once('='));
    let size =
        |key: &str| entries().find(|entry| entry.0 == key).and_then(|entry| entry.1.trim().parse::<usize>().ok());
    let mut axes = IMAGEJ_AXES.map(|(name, key)| Axis { name, len: size(key).unwrap_or(1) });
    let planes = size("images").filter(|_| pages.len() == 1).unwrap_or(pages.len());
    let stated = axes.iter().map(|axis| axis.len).fold(1, usize::saturating_mul);
    // A plain stack states no axes, and a page that was taken out of a stack keeps its description.
    if stated == 1 || size("images").is_some_and(|images| images != stated) {
        axes = [('T', 1), ('Z', planes), ('C', 1)].map(|(name, len)| Axis { name, len });
    }
    let holds = |(key, _): &(&str, &str)| !IMAGEJ_VALUES.contains(key) && IMAGEJ_AXES.iter().all(|axis| axis.1 != *key);
    let kept = entries().filter(holds).map(|(key, value)| format!("{key}={}", value.replace('\u{fffd}', "u")));
    Series::new(axes, (0..pages.len()).collect(), pages, Origin::ImageJ(kept.collect()))
}

fn tifffile_fields(page: &Page) -> Option<Map<String, Value>> {
    serde_json::from_str::<Map<String, Value>>(&page.description).ok().filter(|fields| fields.contains_key("shape"))
}

fn tifffile(page: &Page, members: Vec<usize>) -> Option<Series> {
    let mut fields = tifffile_fields(page)?;
    let shape: Vec<usize> = serde_json::from_value(fields.shift_remove("shape")?).ok()?;
    let is_truncated = fields.shift_remove("truncated").is_some();
    let values = shape.iter().copied().fold(1, usize::saturating_mul);
    if !is_truncated && values != members.len().saturating_mul(page.form.values()) {
        return None;
    }
    let names = fields.shift_remove("axes").and_then(|names| Some(names.as_str()?.to_uppercase()));
    let axes: Vec<Axis> = match names.filter(|names| names.chars().count() == shape.len()) {
        Some(names) => names.chars().zip(shape).map(|(name, len)| Axis { name, len }).collect(),
        None => {
            let mut stored = page.form.axes.iter().rev().peekable();
            let name =
                |&len: &usize| stored.next_if(|axis| axis.len == len).copied().unwrap_or(Axis { name: 'Q', len });
            shape.iter().rev().map(name).collect::<Vec<_>>().into_iter().rev().collect()
        }
    };
    let has_plane = ['X', 'Y'].iter().all(|&name| axes.iter().filter(|axis| axis.name == name).count() == 1);
    has_plane.then_some(Series { axes, pages: members, origin: Origin::Tifffile(fields) })
}

fn ome(description: &str, pages: &[Page]) -> Outcome<Vec<Series>> {
    let document =
        roxmltree::Document::parse(description).map_err(|cause| format!("its OME-XML is damaged: {cause}"))?;
    let own_file = document.root_element().attribute("UUID");
    let (mut all, mut next) = (Vec::new(), 0);
    for pixels in document.descendants().filter(|node| node.has_tag_name("Pixels")) {
        let children = |name: &'static str| pixels.children().filter(move |node| node.has_tag_name(name));
        let number = |node: roxmltree::Node, key: &str| node.attribute(key).and_then(|text| text.parse::<usize>().ok());
        let attributes = |node: roxmltree::Node, keeps: fn(&str) -> bool| {
            node.attributes()
                .filter(|entry| keeps(entry.name()))
                .map(|entry| (entry.name().into(), entry.value().into()))
                .collect()
        };
        let per_page =
            children("Channel").next().and_then(|channel| number(channel, "SamplesPerPixel")).unwrap_or(1).max(1);
        let order =
            pixels.attribute("DimensionOrder").unwrap_or("XYZCT").chars().rev().filter(|name| "ZCT".contains(*name));
        let size = |name| {
            (number(pixels, &format!("Size{name}")).unwrap_or(1) / if name == 'C' { per_page } else { 1 }).max(1)
        };
        let mut axes: Vec<Axis> = order.map(|name| Axis { name, len: size(name) }).collect();
        let planes = count_values(axes.iter().map(|axis| axis.len), 0)?;

        // (plane, page), for the planes that are in this file.
        let mut held = Vec::new();
        let is_here = |data: &roxmltree::Node| {
            let file = data.children().find(|node| node.has_tag_name("UUID")).and_then(|node| node.text());
            file.is_none() || own_file.is_none() || file.map(str::trim) == own_file
        };
        for data in children("TiffData").filter(is_here) {
            let step = |axis: &Axis| number(data, &format!("First{}", axis.name)).unwrap_or(0).min(axis.len - 1);
            let plane = axes.iter().fold(0, |plane, axis| plane * axis.len + step(axis));
            let count = number(data, "PlaneCount").unwrap_or(if data.has_attribute("IFD") { 1 } else { planes });
            held.extend((plane..planes).zip(number(data, "IFD").unwrap_or(0)..pages.len()).take(count));
        }
        if children("TiffData").next().is_none() {
            held.extend((0..planes).zip(next..pages.len()));
        }
        held.sort_unstable();
        held.dedup_by_key(|entry| entry.0);
        let Some(&(_, last)) = held.last() else { continue };
        next = last + 1;
        let is_whole = held.len() == planes;
        // One file of a set holds some channels or times, and a recording may have been stopped early.
        let mut stride = 1;
        for axis in axes.iter_mut().rev() {
            let steps: std::collections::BTreeSet<usize> =
                held.iter().map(|entry| entry.0 / stride % axis.len).collect();
            stride *= std::mem::replace(&mut axis.len, steps.len());
        }
        let image = OmeImage {
            name: pixels.parent().and_then(|image| image.attribute("Name")).unwrap_or_default().into(),
            scales: attributes(pixels, |key| key.starts_with("PhysicalSize") || key.starts_with("TimeIncrement")),
            channels: children("Channel")
                .filter(|_| is_whole)
                .map(|channel| attributes(channel, |key| !matches!(key, "ID" | "SamplesPerPixel")))
                .collect(),
        };
        all.push(Series::new(axes, held.iter().map(|entry| entry.1).collect(), pages, Origin::Ome(image)));
    }
    if all.is_empty() {
        return Err("its OME-XML places none of its pages; the axes are in another file, so export it as one".into());
    }
    Ok(all)
}

/// How a series is laid on pages.
pub(crate) struct Paging<'p> {
    pub outer: &'p [Axis],
    pub rows: usize,
    pub columns: usize,
    pub samples: usize,
    pub is_planar: bool,
}

impl<'p> Paging<'p> {
    pub(crate) fn of(picture: &'p Picture) -> Self {
        let end = picture.axes.iter().rposition(|axis| axis.len > 1 || axis.is_in_plane()).map_or(0, |last| last + 1);
        let (outer, rows, columns, samples, is_planar) = match &picture.axes[..end] {
            [outer @ .., rows, columns, Axis { name: 'S', len }] => (outer, rows.len, columns.len, *len, false),
            [outer @ .., Axis { name: 'S', len }, rows, columns] => (outer, rows.len, columns.len, *len, *len > 1),
            [outer @ .., rows, columns] => (outer, rows.len, columns.len, 1, false),
            _ => unreachable!("a picture has the axes X and Y"),
        };
        Self { outer, rows, columns, samples, is_planar }
    }

    pub(crate) fn pages(&self) -> usize {
        self.outer.iter().map(|axis| axis.len).product()
    }

    fn size(&self, name: char) -> usize {
        self.outer.iter().find(|axis| axis.name == name).map_or(1, |axis| axis.len)
    }
}

/// The description for the first page of each series, in the dialect that the series came in.
pub(crate) fn write(series: &[Picture], is_double: bool) -> Vec<Option<String>> {
    let describe = |(index, picture): (usize, &Picture)| {
        let paging = Paging::of(picture);
        let mut fields = match &picture.origin {
            Origin::Ome(_) => return (index == 0).then(|| write_ome(series, is_double)),
            // ImageJ has neither doubles nor colours of floats.
            Origin::ImageJ(kept) if paging.samples == 1 && !is_double => {
                let sizes =
                    IMAGEJ_AXES.iter().rev().map(|&(name, key)| (key, paging.size(name))).filter(|size| size.1 > 1);
                let sizes: String = sizes.map(|(key, len)| format!("{key}={len}\n")).collect();
                return Some(format!("ImageJ=1.11a\nimages={}\n{sizes}{}\n", paging.pages(), kept.join("\n")));
            }
            Origin::ImageJ(kept) => {
                let entries = kept.iter().filter_map(|line| line.split_once('='));
                entries.map(|(key, value)| (key.into(), value.parse().unwrap_or_else(|_| Value::from(value)))).collect()
            }
            Origin::Tifffile(fields) => fields.clone(),
            Origin::Plain | Origin::Fits { .. } => Map::new(),
        };
        fields.shift_insert(0, "axes".into(), picture.axis_names().into());
        fields.shift_insert(0, "shape".into(), picture.shape().into());
        Some(Value::Object(fields).to_string())
    };
    series.iter().enumerate().map(describe).collect()
}

fn write_ome(series: &[Picture], is_double: bool) -> String {
    let escaped = |text: &str| -> String {
        let is_plain = |c: char| c.is_ascii() && !c.is_control() && !"<>&\"".contains(c);
        text.chars().map(|c| if is_plain(c) { c.into() } else { format!("&#{};", u32::from(c)) }).collect()
    };
    let list = |all: &Attributes| -> String {
        all.iter().map(|(key, value)| format!(" {key}=\"{}\"", escaped(value))).collect()
    };
    let mut xml = String::from(
        r#"<?xml version="1.0" encoding="UTF-8"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">"#,
    );
    let (kind, mut first) = (if is_double { "double" } else { "float" }, 0);
    for (index, picture) in series.iter().enumerate() {
        let Origin::Ome(image) = &picture.origin else { continue };
        let paging @ Paging { outer, rows, columns, samples, .. } = Paging::of(picture);
        let absent = "ZCT".chars().filter(|&name| paging.size(name) == 1);
        let order: String = outer.iter().rev().map(|axis| axis.name).chain(absent).collect();
        let ([z, c, t], pages) = (['Z', 'C', 'T'].map(|name| paging.size(name)), paging.pages());
        let channel = |at: usize| {
            let own = image.channels.get(at).map(list).unwrap_or_default();
            format!(r#"<Channel ID="Channel:{index}:{at}" SamplesPerPixel="{samples}"{own}/>"#)
        };
        let (name, scales, channels) =
            (escaped(&image.name), list(&image.scales), (0..c).map(channel).collect::<String>());
        let _ = write!(
            xml,
            "<Image ID=\"Image:{index}\" Name=\"{name}\"><Pixels ID=\"Pixels:{index}\" DimensionOrder=\"XY{order}\" \
             Type=\"{kind}\" SizeX=\"{columns}\" SizeY=\"{rows}\" SizeZ=\"{z}\" SizeC=\"{}\" SizeT=\"{t}\"{scales}>\
             {channels}<TiffData IFD=\"{first}\" PlaneCount=\"{pages}\"/></Pixels></Image>",
            c * samples
        );
        first += pages;
    }
    xml + "</OME>"
}
