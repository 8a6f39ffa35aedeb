//! Reads the rows of a CSV file as people save it. Values stay exactly as they were typed.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::columns::Header;
use super::dialect::{self, Dialect};
use super::model::ExportEncoding;
use super::padding::Unpadded;
use super::quotes::Checked;

const SAMPLE_BYTES: u64 = 1 << 20;
const MAX_COLUMNS: usize = 16_384;

pub struct Table<'a> {
    reader: csv::Reader<Checked<Box<dyn Read + 'a>>>,
    record: csv::ByteRecord,
    pub header: Header,
    pub separator: u8,
    pub export_encoding: ExportEncoding,
    /// The input's encoding, if it has no U+FFFD of its own. That character in a row then stands for an invalid byte.
    legacy_encoding: Option<&'static Encoding>,
    /// How many lines come before the header.
    skipped: u64,
    is_fenced: bool,
    is_markdown: bool,
    /// Whether each line of the Markdown table starts with `|`, which makes an empty first cell.
    has_leading_bars: bool,
}

impl<'a> Table<'a> {
    /// Opens a table and reads its header. `names` are the columns that the job refers to. A byte-order mark overrides
    /// `named_encoding`.
    pub fn open(
        file: io::Result<Box<dyn Read + 'a>>,
        named_encoding: Option<&'static Encoding>,
        names: &[String],
    ) -> Result<Self, String> {
        let cannot_read = |error: io::Error| format!("it cannot be read: {error}");
        let mut file = file.map_err(cannot_read)?;
        let mut start = Vec::new();
        file.by_ref().take(3).read_to_end(&mut start).map_err(cannot_read)?;
        let encoding = Encoding::for_bom(&start).map(|(encoding, _)| encoding).or(named_encoding);
        let mut text = DecodeReaderBytesBuilder::new()
            .encoding(encoding.filter(|encoding| *encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(Cursor::new(start).chain(file));

        let mut sample = Vec::new();
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(cannot_read)?;
        let Dialect { separator, offset, is_markdown } = dialect::detect(&sample, names)?;
        let is_fenced = sample[..offset].starts_with(dialect::FENCE.as_bytes());
        let skipped = sample.drain(..offset).filter(|byte| *byte == b'\n').count() as u64;
        let has_leading_bars = is_markdown && sample.trim_ascii_start().starts_with(b"|");
        let unpadded = Unpadded::new(BufReader::new(Cursor::new(sample).chain(text)), separator);
        let checked = Checked::new(Box::new(unpadded) as Box<dyn Read>, separator, skipped + 1);
        let is_utf16 = encoding == Some(UTF_16LE) || encoding == Some(UTF_16BE);
        let mut table = Self {
            reader: csv::ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .from_reader(checked),
            record: csv::ByteRecord::new(),
            header: Header::new(&[]),
            separator,
            export_encoding: match encoding {
                None => ExportEncoding::Utf8,
                Some(_) if is_utf16 && separator == b'\t' => ExportEncoding::Utf16,
                Some(_) => ExportEncoding::MarkedUtf8,
            },
            legacy_encoding: encoding.filter(|encoding| *encoding != UTF_8 && !is_utf16),
            skipped,
            is_fenced,
            is_markdown,
            has_leading_bars,
        };
        let (_, cells) = table.next_cells()?.ok_or("it has no header row")?;
        table.header = Header::new(&cells);
        if table.header.named_count > MAX_COLUMNS {
            return Err("it has over 16,384 columns".into());
        }
        if is_markdown {
            table.next_cells()?;
        }
        Ok(table)
    }

    /// The next row's values, without the empty ones at the end. A row that is wider than the header is an error.
    pub fn next_row(&mut self) -> Result<Option<Vec<String>>, String> {
        let Some((line, mut values)) = self.next_cells()? else { return Ok(None) };
        let count = values.iter().rposition(|value| !value.trim().is_empty()).map_or(0, |last| last + 1);
        let columns = self.header.names.len();
        if count > columns {
            let separator = char::from(self.separator);
            let header = self.skipped + 1;
            return Err(format!(
                "row {line} has {count} values, but the header in row {header} has {columns}. Quote any value that \
                 contains {separator:?}, or give each column a name"
            ));
        }
        values.truncate(count.max(self.header.named_count));
        while values.pop_if(|value| value.is_empty()).is_some() {}
        Ok(Some(values))
    }

    /// The next row that is not empty, and its line.
    fn next_cells(&mut self) -> Result<Option<(u64, Vec<String>)>, String> {
        while self.reader.read_byte_record(&mut self.record).map_err(|error| error.to_string())? {
            let line = self.reader.get_mut().next_row_line();
            let cells: Result<Vec<&str>, _> = self.record.iter().map(str::from_utf8).collect();
            let cells = cells.map_err(|_| {
                format!(
                    "row {line} is not valid UTF-8. Name the file's encoding in the option encoding, such as \
                     \"windows-1252\" for Excel in Western Europe and America, or save it as CSV UTF-8"
                )
            })?;
            if let Some(encoding) = self.legacy_encoding.filter(|_| cells.iter().any(|cell| cell.contains('\u{FFFD}')))
            {
                return Err(format!("row {line} is not valid {}. Check the option encoding", encoding.name()));
            }
            if cells.iter().all(|cell| cell.trim().is_empty()) || (self.is_fenced && cells == [dialect::FENCE]) {
                continue;
            }
            if self.is_markdown {
                let first = usize::from(self.has_leading_bars && cells[0].trim().is_empty());
                return Ok(Some((line, markdown_cells(&cells[first..]))));
            }
            return Ok(Some((line, cells.into_iter().map(str::to_owned).collect())));
        }
        Ok(None)
    }
}

/// Joins the pieces of a cell that has `\|` in it, and drops the spaces that line the table up.
fn markdown_cells(pieces: &[&str]) -> Vec<String> {
    let cells = pieces.split_inclusive(|piece| !piece.ends_with('\\'));
    cells.map(|pieces| pieces.join("|").replace("\\|", "|").trim().to_owned()).collect()
}
