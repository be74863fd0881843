//! FITS files of floats. An image that came from one keeps its header, and with it its place on the sky.

use std::io::{self, Write};

use crate::data::image::fits::{BLOCK, CARD};
use crate::data::image::{Origin, Picture};

fn card(key: &str, value: impl std::fmt::Display) -> String {
    format!("{key:8}= {value:>20}")
}

fn write_header(sink: &mut dyn Write, cards: &[String]) -> io::Result<()> {
    let text: String = cards.iter().map(String::as_str).chain(["END"]).map(|card| format!("{card:CARD$}")).collect();
    sink.write_all(text.as_bytes())?;
    sink.write_all(&vec![b' '; text.len().next_multiple_of(BLOCK) - text.len()])
}

/// What a file that is not FITS says of its axes beyond the plane.
fn axis_types(picture: &Picture) -> Vec<String> {
    let named = picture.axes.iter().rev().zip(1..).filter_map(|(axis, number)| {
        let kind = match axis.name {
            'Z' => "Z",
            'T' => "TIME",
            'C' | 'S' => "CHANNEL",
            _ => return None,
        };
        Some(format!("{:8}= '{kind:8}'", format!("CTYPE{number}")))
    });
    named.collect()
}

pub(super) fn write(sink: &mut dyn Write, series: &[Picture], is_double: bool) -> io::Result<()> {
    let mut is_primary = true;
    if let Origin::Fits { primary: Some(kept), .. } = &series[0].origin {
        let cards = [card("SIMPLE", 'T'), card("BITPIX", 8), card("NAXIS", 0), card("EXTEND", 'T')];
        write_header(sink, &[&cards, kept.as_slice()].concat())?;
        is_primary = false;
    }
    let width = if is_double { 8 } else { 4 };
    for picture in series {
        let mut cards = vec![if is_primary { card("SIMPLE", 'T') } else { "XTENSION= 'IMAGE   '".into() }];
        cards.extend([card("BITPIX", format!("-{}", 8 * width)), card("NAXIS", picture.axes.len())]);
        cards
            .extend(picture.axes.iter().rev().zip(1..).map(|(axis, number)| card(&format!("NAXIS{number}"), axis.len)));
        cards.extend(if is_primary { vec![card("EXTEND", 'T')] } else { vec![card("PCOUNT", 0), card("GCOUNT", 1)] });
        cards.extend(if let Origin::Fits { cards, .. } = &picture.origin {
            cards.clone()
        } else {
            axis_types(picture)
        });
        cards.push("HISTORY Deconvolved by cycloid".into());
        write_header(sink, &cards)?;
        for &pixel in &picture.pixels {
            if is_double {
                sink.write_all(&pixel.to_be_bytes())
            } else {
                sink.write_all(&(pixel as f32).to_be_bytes())
            }?;
        }
        let len = width * picture.pixels.len();
        sink.write_all(&vec![0; len.next_multiple_of(BLOCK) - len])?;
        is_primary = false;
    }
    Ok(())
}
