//! The readers give back what was written, however it was saved, and no file makes them panic.

use std::io::Write;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn opened(bytes: &[u8]) -> Result<(tempfile::NamedTempFile, Source)> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let source = Source::open(file.path(), &ReadFlags::default(), Meter::new("", true))?;
    Ok((file, source))
}

fn table(bytes: impl AsRef<[u8]>) -> Result<Table> {
    let (file, source) = opened(bytes.as_ref())?;
    source.into_table(file.path(), &ReadFlags::default())
}

/// The names, and then each row.
fn contents(table: &Table) -> Vec<Vec<String>> {
    let names = table.columns().iter().map(|&column| table.name(column).to_owned()).collect();
    let row = |row| table.columns().iter().map(|&column| table.cell(row, column).label()).collect();
    std::iter::once(names).chain((0..table.rows()).map(row)).collect()
}

/// One of the ways in which people and programs save a table.
#[derive(Clone, Debug)]
struct Dialect {
    delimiter: &'static str,
    has_decimal_commas: bool,
    quotes_all: bool,
    line_end: &'static str,
    preamble: &'static str,
    has_index: bool,
    encode: fn(String) -> Vec<u8>,
}

const ENCODINGS: [fn(String) -> Vec<u8>; 4] = [
    String::into_bytes,
    |text| format!("\u{feff}{text}").into_bytes(),
    |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    |text| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    },
];

prop_compose! {
    fn dialects()(
        delimiter in select(&[",", ";", "\t", "|"]),
        [has_decimal_commas, quotes_all, has_index] in any::<[bool; 3]>(),
        line_end in select(&["\n", "\r\n", "\r", "\n\n"]),
        preamble in select(&["", "\n", "Survey of 2024\n", "Survey\n\n", "# exported\n", "Survey, 2024\n", "By age, sex; draft\n"]),
        encode in select(&ENCODINGS),
    ) -> Dialect {
        Dialect { delimiter, has_decimal_commas, quotes_all, line_end, preamble, has_index, encode }
    }
}

impl Dialect {
    fn save(&self, rows: &[Vec<String>]) -> Vec<u8> {
        let field = |text: &String| {
            let is_number = text.parse::<f64>().is_ok();
            let text = if is_number && self.has_decimal_commas { text.replace('.', ",") } else { text.clone() };
            let needs_quotes = self.quotes_all || text.contains(self.delimiter) || text.contains('"');
            if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
        };
        let line = |(at, row): (usize, &Vec<String>)| {
            let index = self.has_index.then(|| if at == 0 { String::new() } else { at.to_string() });
            index.iter().chain(row).map(field).collect::<Vec<_>>().join(self.delimiter) + "\n"
        };
        let text = self.preamble.to_owned() + &rows.iter().enumerate().map(line).collect::<String>();
        (self.encode)(text.replace('\n', self.line_end))
    }
}

/// A header and rows. The first column has a number that shows its decimal mark, and the second may be text.
fn tables() -> impl Strategy<Value = Vec<Vec<String>>> {
    let numbers = prop_oneof![prop::num::f64::NORMAL, -1e4..1e4, (-9999..9999).prop_map(|k| f64::from(k) / 8.0)];
    let texts = select(&["north", "São Paulo", "a, b", "c; d", "5\" disk", "東京", "x|y"]);
    let rows = prop::collection::vec((prop::collection::vec(numbers, 4), texts), 2..12);
    (rows, 2..5_usize, any::<bool>()).prop_map(|(mut rows, width, has_text)| {
        rows[0].0[0] = 0.5;
        let header =
            ["dose", "sales region", "größe (cm)", "x, y"][..width].iter().map(|name| name.to_string()).collect();
        let row = |(numbers, text): &(Vec<f64>, &str)| {
            let cell = |at: usize| if has_text && at == 1 { text.to_string() } else { number::exact(numbers[at]) };
            (0..width).map(cell).collect()
        };
        std::iter::once(header).chain(rows.iter().map(row)).collect()
    })
}

fn npy() -> Vec<u8> {
    let header = format!("{:<117}\n", "{'descr': '<f8', 'fortran_order': False, 'shape': (3, 2), }");
    let entries = (0..6).flat_map(|k| f64::from(k).to_le_bytes());
    b"\x93NUMPY\x01\x00\x76\x00".iter().copied().chain(header.bytes()).chain(entries).collect()
}

/// A sound file of each kind, with some of its bytes replaced by pieces that mean something to a parser.
fn damaged_files() -> impl Strategy<Value = Vec<u8>> {
    let sound = prop_oneof![
        (tables(), dialects()).prop_map(|(rows, dialect)| dialect.save(&rows)),
        Just(b"sep=;\n# t\nDate;p\n01/02/2024 10:00+01;1.234,5\n13/02/2024;2\nTotal;3\n".to_vec()),
        Just(b"# a b\n1  2\n3  4\n".to_vec()),
        Just(b"+1 qid:1 3:0.5 7:1e3 # note\n-1 1:2\n0\n".to_vec()),
        Just(npy()),
    ];
    let pieces = r#"([,;\t\n\r" #:.+e-]|[0-9]{1,20}|```|NaN|\x00|\PC){0,3}"#.prop_map(String::into_bytes);
    let edit = (any::<Index>(), 0..4_usize, prop_oneof![3 => pieces, 1 => prop::collection::vec(any::<u8>(), 0..3)]);
    (sound, prop::collection::vec(edit, 1..6), any::<Option<Index>>()).prop_map(|(mut bytes, edits, end)| {
        for (at, removed, piece) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + removed), piece);
        }
        bytes.truncate(end.map_or(usize::MAX, |end| end.index(bytes.len() + 1)));
        bytes
    })
}

/// Reads a file and asks of it all that a command might.
fn examine(bytes: &[u8]) -> Result<()> {
    let table = match opened(bytes)? {
        (file, Source::Svmlight(text)) => svmlight::read(file.path(), text)?.0,
        (file, source) => source.into_table(file.path(), &ReadFlags::default())?,
    };
    assert!(table.rows() > 0 && !table.columns().is_empty() && table.cells.len() == table.rows() * table.width());
    let _ = table.date_column().map(|column| table.dates(column));
    let _ = table.dates(table.columns()[0]);
    for (row, &column) in (0..table.rows()).flat_map(|row| table.columns().iter().map(move |column| (row, column))) {
        assert!(table.number(row, column)?.is_finite());
    }
    Ok(())
}

proptest! {
    #![proptest_config(Config { cases: 4000.max(Config::default().cases), rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_table_reads_back_however_it_was_saved(rows in tables(), dialect in dialects()) {
        let read = table(dialect.save(&rows)).map(|table| contents(&table)).map_err(|error| error.0);
        prop_assert_eq!(read, Ok(rows));
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_by_name(bytes in damaged_files()) {
        if let Err(Error(message)) = examine(&bytes) {
            prop_assert!(message.contains(".tmp") && message.len() < 2000, "{message}");
        }
    }

    #[test]
    fn a_number_reads_back_with_any_marks(whole in 0..10_000_000_000_u64, cents in 0..100_u8, style in 0..4_usize) {
        let (group, decimal, mark) =
            [(",", ".", Mark::Point), (".", ",", Mark::Comma), ("\u{202f}", ",", Mark::Comma), ("'", ".", Mark::Point)][style];
        let digits = whole.to_string();
        let groups: Vec<&str> = digits.as_bytes().rchunks(3).rev().map(|three| str::from_utf8(three).unwrap()).collect();
        let read = number::localised(&format!("−{}{decimal}{cents:02}", groups.join(group)), mark);
        prop_assert_eq!(read, format!("-{whole}.{cents:02}").parse().ok());
    }
}

#[test]
fn the_files_of_other_programs_give_the_same_table() {
    for text in [
        "\"a\" \"b\"\n\"1\" 1.5 2\n\"2\" 3 4\n",
        "# a b\n1.500000e+00 2.000000e+00\n3.000000e+00 4.000000e+00\n",
        "sep=;\na;b\n1,5;2\n3;4\n",
        "Report,,\n,,\n a , b ,\n 1.5 , 2 ,\n,,\n3,4,\n",
        "Unnamed: 0,a,b\n0,1.5,2\n1,3,4",
        "a, \"b\"\n1.5, \"2\"\n# a remark\n3, 4\n",
    ] {
        assert_eq!(contents(&table(text).unwrap()), [["a", "b"], ["1.5", "2"], ["3", "4"]], "{text}");
    }
}

#[test]
fn a_row_of_totals_is_told_from_a_category() {
    for last in ["Total,6.1", "Average,2.03"] {
        assert!(
            table(format!("g,x\na,1\nb,2\nc,3.1\n{last}\n")).is_err_and(|error| error.0.contains("row 4 (line 5)"))
        );
    }
    let ratings = table("rating,x\ngood,1\npoor,2\naverage,7\n").unwrap();
    assert_eq!((ratings.rows(), ratings.warnings().len()), (3, 1));
}

#[test]
fn one_spelling_of_dates_must_fit_the_whole_column() {
    let dates = |first: &str, second: &str| {
        let dates = table(format!("date\tp\n{first}\t1\n{second}\t2\n"))?.dates(0)?;
        Ok::<_, Error>(dates.iter().map(|date| date.date().to_string()).collect::<Vec<_>>())
    };
    for (first, second) in [
        ("2024-02-01", "2024-02-13"),
        ("2024/2/1", "2024/2/13"),
        ("01/02/2024", "13/02/2024"),
        ("2/1/24", "2/13/24"),
        ("01.02.2024", "13.02.2024"),
        ("1-Feb-24", "13-Feb-24"),
        ("February 1, 2024", "February 13, 2024"),
        ("2024-02-01T12:00:00Z", "2024-02-12 23:30:00-05:00"),
        ("20240201", "20240213"),
        ("45323", "45335"),
        ("1706745600", "1707782400"),
    ] {
        assert_eq!(dates(first, second).unwrap(), ["2024-02-01", "2024-02-13"], "{first}");
    }
    assert!(dates("01/02/2024", "02/02/2024").unwrap_err().0.contains("--dates day-first"));
    assert!(dates("2024-02-01", "2024-02-30").unwrap_err().0.contains("row 2 (line 3)"));
}
