//! Works out, from the start of a file, its separator and which row is the header.

use std::io::Read;

use super::columns::{Columns, Header};
use super::padding::Unpadded;

const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_TITLE_ROWS: usize = 20;
/// The Markdown code fence around a table that was copied from a chat or a README.
pub const FENCE: &str = "```";
const SAMPLE_ROWS: usize = 200;
/// How many fields of a sampled row are kept. A wider row is refused later anyway.
const MAX_NAMED_FIELDS: usize = 1 << 15;

#[derive(Debug, PartialEq)]
pub struct Dialect {
    pub separator: u8,
    /// The byte offset at which the header starts.
    pub offset: usize,
    /// Whether this is a Markdown table: the row below the header is only dashes, and spaces around values are padding.
    pub is_markdown: bool,
}

/// A row that is not empty.
struct Row {
    offset: usize,
    /// The row's values, trimmed, and without the empty ones at the end.
    cells: Vec<String>,
    fields: usize,
    /// Whether an empty row comes before this one.
    is_set_off: bool,
    /// Whether the first separator is followed by a space, as a comma in a sentence is.
    is_spaced: bool,
}

impl Row {
    fn cells_with_blanks(&self) -> Vec<String> {
        let mut cells = self.cells.clone();
        cells.resize(self.fields.min(MAX_NAMED_FIELDS), String::new());
        cells
    }
}

struct Reading {
    dialect: Dialect,
    /// Whether it is unclear if the first line is a title or the header.
    may_be_a_title: bool,
    /// How good this reading is. Compared in this order: it has the columns that the job names, it has several columns,
    /// its rows are as wide as its header, and it skips few rows.
    merit: (bool, bool, usize, std::cmp::Reverse<usize>),
}

/// Finds the dialect of `sample`. `names` are the columns that the job refers to, which tell a header from a title.
pub fn detect(sample: &[u8], names: &[String]) -> Result<Dialect, String> {
    let first_line = sample.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
    let declared = match first_line.strip_prefix(b"\"").unwrap_or(first_line).split_at_checked(4) {
        Some((prefix, [separator, rest @ ..]))
            if prefix.eq_ignore_ascii_case(b"sep=") && rest.iter().all(|byte| b"\",;\t|\r\n".contains(byte)) =>
        {
            Some(*separator)
        }
        _ => None,
    };
    let start = declared.map_or(0, |_| first_line.len());
    let separators = declared.map_or(SEPARATORS.to_vec(), |separator| vec![separator]);
    let mut readings: Vec<_> =
        separators.into_iter().filter_map(|separator| read(&sample[start..], separator, names)).collect();
    // `|` is common in plain text, so it counts as the separator only where the header is clear.
    readings.retain(|reading| {
        declared.is_some() || reading.dialect.separator != b'|' || (reading.merit.1 && !reading.may_be_a_title)
    });
    readings.sort_by_key(|reading| std::cmp::Reverse(reading.merit));
    match &readings[..] {
        [] => Err("it has no header row".into()),
        [best, next, ..] if best.merit == next.merit && best.merit.1 => {
            let [best, next] = [best, next].map(|reading| char::from(reading.dialect.separator));
            Err(format!(
                "its header and rows can be split at {best:?} or at {next:?}. Make the first line sep= and the separator"
            ))
        }
        [Reading { may_be_a_title: true, .. }, ..] => {
            Err("its first line could be a title or the header. Name a column in the instruction, as {column}".into())
        }
        [Reading { dialect, .. }, ..] => Ok(Dialect { offset: start + dialect.offset, ..*dialect }),
    }
}

fn read(sample: &[u8], separator: u8, names: &[String]) -> Option<Reading> {
    let rows = rows(sample, separator);
    let has_names = |row: &Row| {
        let header = Header::new(&row.cells_with_blanks());
        let columns = Columns::new(&header.names);
        names.iter().all(|name| columns.find(name) != Ok(None))
    };
    let is_title = |at: usize| {
        if is_comment(&rows[at]) {
            return true;
        }
        let Some((next, below)) =
            rows[at + 1..].iter().position(|row| filled(row) > 1).and_then(|skip| rows[at + 1 + skip..].split_first())
        else {
            return false;
        };
        // Two signs of a title: a spreadsheet pads it to the table's width, and a person leaves an empty line below it.
        let is_marked = rows[at].fields > rows[at].cells.len() || rows[at + 1].is_set_off;
        let is_table = below.iter().filter(|row| row.fields > 1).count() * 2 > below.len();
        let is_header = is_names(next) || is_marked;
        match rows[at].cells.len() {
            1 => is_header && (is_table || (is_marked && below.is_empty())),
            cells => rows[at + 1].is_set_off && is_names(&rows[at + 1]) && filled(&rows[at + 1]) > cells,
        }
    };
    let candidates = 0..rows.len().min(MAX_TITLE_ROWS);
    // The rows above a header count as a title only if they have fewer values, or an empty row follows them. Otherwise
    // they are part of the table, and must not be dropped.
    let is_below_a_title =
        |at: usize| rows[at].is_set_off || rows[..at].iter().all(|row| filled(row) < filled(&rows[at]).max(2));
    let named = candidates.clone().find(|at| !names.is_empty() && has_names(&rows[*at]) && is_below_a_title(*at));
    // A title may happen to match the column names, so prefer the first matching row that is no title.
    let named = named.map(|first| {
        candidates
            .clone()
            .skip(first)
            .find(|at| has_names(&rows[*at]) && is_below_a_title(*at) && !is_title(*at))
            .unwrap_or(first)
    });
    let at =
        named.or_else(|| candidates.clone().find(|at| !is_title(*at))).or(Some(0)).filter(|at| *at < rows.len())?;
    let header = &rows[at];
    let below = &rows[at + 1..];
    let fitting =
        below.iter().filter(|row| row.cells.len() <= header.fields && row.fields >= header.cells.len()).count();
    let percent_fitting = (fitting * 100).checked_div(below.len()).unwrap_or(100);
    let merit = (has_names(header), header.fields > 1, percent_fitting, std::cmp::Reverse(at));
    let is_phrase = matches!(&header.cells[..], [only] if only.contains(' '));
    let has_one_gap = below.len() > 1 && below.iter().enumerate().all(|(index, row)| row.is_set_off == (index == 0));
    let has_numbers = is_names(header) && below.iter().any(|row| !is_names(row));
    // A header directly below a line of one value is in doubt if that line looks like a column's name, or the header
    // looks like prose.
    let is_word =
        |row: &Row| row.cells.len() == 1 && !row.cells[0].contains([' ', '`']) && (row.fields == 1 || !has_numbers);
    let is_prose =
        (header.is_spaced || separator == b'|') && rows[0].fields == 1 && !has_numbers && !is_comment(&rows[0]);
    let is_below_a_word = at == 1 && !header.is_set_off && (is_word(&rows[0]) || is_prose);
    // The row may be titles over groups of columns: a spreadsheet saves a merged cell as a name and blanks.
    let is_mostly_blank = filled(header) * 2 < header.fields;
    let may_name_groups =
        is_mostly_blank && below.first().is_some_and(|next| is_names(next) && filled(next) == header.fields);
    let may_be_a_title = names.is_empty() && ((is_phrase && has_one_gap) || is_below_a_word || may_name_groups);
    // In a table without `|` at the ends of its lines, a rule needs two dashes. A single one is more likely a missing
    // value.
    let dashes = if header.cells[0].is_empty() { "-" } else { "--" };
    let is_rule = |row: &Row| {
        row.cells
            .iter()
            .all(|cell| cell.is_empty() || (cell.contains(dashes) && cell.trim_matches(['-', ':']).is_empty()))
    };
    let is_markdown = separator == b'|' && below.first().is_some_and(is_rule);
    let may_be_a_title = may_be_a_title && !is_markdown;
    Some(Reading { dialect: Dialect { separator, offset: header.offset, is_markdown }, may_be_a_title, merit })
}

fn is_comment(row: &Row) -> bool {
    matches!(&row.cells[..], [only] if only.starts_with("# ") || only.starts_with(FENCE))
}

fn filled(row: &Row) -> usize {
    row.cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_names(row: &Row) -> bool {
    row.cells.iter().all(|cell| cell.parse::<f64>().is_err())
}

fn rows(typed: &[u8], separator: u8) -> Vec<Row> {
    let mut unpadded = Vec::new();
    // Reading from memory cannot fail.
    let _ = Unpadded::new(typed, separator).read_to_end(&mut unpadded);
    let mut rows = unpadded_rows(&unpadded, separator);
    // Map the offsets back to the original text. Both texts have the same line breaks, and a row starts right after
    // one.
    let after_breaks = |text| memchr::memchr2_iter(b'\n', b'\r', text).map(|at| at + 1);
    let mut starts = after_breaks(&unpadded).zip(after_breaks(typed));
    for row in rows.iter_mut().filter(|row| row.offset > 0) {
        row.offset = starts.find(|(start, _)| *start == row.offset).map_or(row.offset, |(_, start)| start);
    }
    rows
}

fn unpadded_rows(sample: &[u8], separator: u8) -> Vec<Row> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(sample);
    let mut rows = Vec::new();
    let mut record = csv::ByteRecord::new();
    let mut after_empty = false;
    let mut offset = 0;
    while rows.len() < SAMPLE_ROWS && reader.read_byte_record(&mut record).unwrap_or(false) {
        let mut cells: Vec<String> =
            record.iter().take(MAX_NAMED_FIELDS).map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        // Count the line breaks before the row, because the CSV reader skips empty lines silently.
        let breaks = sample[offset..].iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
        let is_set_off = after_empty || breaks > usize::from(offset > 0 && sample[offset - 1..].starts_with(b"\r\n"));
        after_empty = cells.is_empty();
        rows.extend((!after_empty).then(|| Row {
            offset: offset + breaks,
            cells,
            fields: record.len(),
            is_spaced: record.get(1).is_some_and(|cell| cell.starts_with(b" ")),
            is_set_off,
        }));
        offset = reader.position().byte() as usize;
    }
    rows
}
