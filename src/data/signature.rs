//! What the first bytes of a file say that it is.

use super::Format;

/// Enough for the latest signature, which is tar's.
pub(super) const SIGNATURE_BYTES: u64 = 264;

pub(super) enum Signature {
    Gzip,
    Of(Format),
    /// What the file is, and what to do about it.
    Unsupported(String),
    /// Text, presumably.
    None,
}

impl Signature {
    pub(super) fn of(start: &[u8]) -> Self {
        let compressed =
            |method| Self::Unsupported(format!("is compressed by {method}; unpack it, or compress it with gzip"));
        let archive = |kind| Self::Unsupported(format!("is a {kind} archive; unpack it"));
        let foreign = |kind| Self::Unsupported(format!("is {kind} file; save the table as CSV or Parquet"));
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [b'\x93', b'N', b'U', b'M', b'P', b'Y', ..] => Self::Of(Format::Npy),
            [b'P', b'A', b'R', b'1', next, ..] if next.is_ascii_control() && *next != b'\t' => {
                Self::Of(Format::Parquet)
            }
            [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => Self::Of(Format::Workbook),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', ..] => compressed("bzip2"),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => compressed("xz"),
            [0x5d, 0, 0, ..] => compressed("LZMA"),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => compressed("Zstandard (zstd)"),
            [4, 0x22, 0x4d, 0x18, ..] => compressed("LZ4"),
            [0x1f, 0x9d, ..] => compressed("compress (.Z)"),
            [0xff, 6, 0, 0, b's', b'N', ..] => compressed("Snappy"),
            [b'7', b'z', 0xbc, 0xaf, ..] => archive("7z"),
            [b'R', b'a', b'r', b'!', 0x1a, ..] => archive("RAR"),
            _ if start.get(257..262) == Some(b"ustar") && start.contains(&0) => archive("tar"),
            _ if start.starts_with(b"ARROW1\0") => foreign("an Arrow (Feather)"),
            _ if start.starts_with(b"\x89HDF") => foreign("an HDF5"),
            _ if start.starts_with(b"SQLite format 3\0") => foreign("an SQLite"),
            _ if start.starts_with(b"<stata_dta>") => foreign("a Stata"),
            _ if start.starts_with(b"$FL2@") => foreign("an SPSS"),
            _ if start.starts_with(b"X\n\0\0") || start.starts_with(b"RDX3\n") || start.starts_with(b"RDX2\n") => {
                foreign("an R data")
            }
            [0x80, 4 | 5, 0x95, ..] => foreign("a Python pickle"),
            _ => Self::None,
        }
    }
}
