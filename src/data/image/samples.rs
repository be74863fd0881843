//! Stored numbers of any width, as all three formats hold them.

use super::Outcome;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Unsigned,
    Signed,
    Float,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Samples {
    pub bits: usize,
    kind: Kind,
    pub is_big_endian: bool,
}

impl Samples {
    pub(super) fn new(bits: usize, kind: Kind, is_big_endian: bool) -> Outcome<Self> {
        match (kind, bits) {
            (Kind::Float, 16 | 32 | 64) | (Kind::Signed | Kind::Unsigned, 1..=32 | 64) => {
                Ok(Self { bits, kind, is_big_endian })
            }
            _ => Err(format!("its values have {bits} bits; save it with 8, 16, 32 or 64").into()),
        }
    }

    /// The bytes of a row of this many values, which is padded to a whole number.
    pub(super) fn row_bytes(self, values: usize) -> usize {
        values.saturating_mul(self.bits).div_ceil(8)
    }

    /// Fills `values` from a row, which holds at least as many.
    pub(super) fn decode(self, row: &[u8], values: &mut [f64]) {
        let (bits, width) = (self.bits, self.bits / 8);
        let join = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
        for (at, value) in values.iter_mut().enumerate() {
            let word = if !bits.is_multiple_of(8) {
                let (start, end) = (at * bits, (at + 1) * bits);
                row[start / 8..end.div_ceil(8)].iter().fold(0, join) >> (end.next_multiple_of(8) - end)
                    & ((1 << bits) - 1)
            } else if self.is_big_endian {
                row[at * width..][..width].iter().fold(0, join)
            } else {
                row[at * width..][..width].iter().rev().fold(0, join)
            };
            *value = match (self.kind, bits) {
                (Kind::Unsigned, _) => word as f64,
                (Kind::Signed, _) => ((word << (64 - bits)).cast_signed() >> (64 - bits)) as f64,
                (Kind::Float, 16) => half::f16::from_bits(word as u16).into(),
                (Kind::Float, 32) => f32::from_bits(word as u32).into(),
                (Kind::Float, _) => f64::from_bits(word),
            };
        }
    }
}
