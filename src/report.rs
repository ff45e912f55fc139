//! Prints results as tables or as JSON lines, and keeps track of failed checks.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result, ensure};
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use serde_json::{Map, Value};
use slabheap::Device;

use crate::picture::PictureFile;

type Row = Map<String, Value>;

/// Where every result goes. A row is any struct that serialises: its fields are the columns of a
/// table, or the members of a JSON object.
pub struct Report {
    json: bool,
    /// The members that each JSON object starts with.
    common: Row,
    table: Vec<Row>,
    pictures: Vec<(PictureFile, String)>,
    failed: bool,
}

impl Report {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            common: Row::new(),
            table: Vec::new(),
            pictures: Vec::new(),
            failed: false,
        }
    }

    /// Says which device the rows are about: in a first line, or as each object's `backend`.
    pub fn introduce(&mut self, device: &Device) -> Result<()> {
        let backend = device.backend().to_string();
        let line = format!("{backend} back end: {}", device.name());
        self.common.insert("backend".into(), backend.into());
        self.text(&line)
    }

    /// Ends the current table and prints `line`, unless the output is JSON.
    pub fn text(&mut self, line: &str) -> Result<()> {
        self.end_table()?;
        if self.json { Ok(()) } else { print(line) }
    }

    /// Prints `row` as JSON, or adds it to the current table.
    pub fn row(&mut self, row: &impl Serialize) -> Result<()> {
        let row: Row = serde_json::from_value(serde_json::to_value(row)?)?;
        if self.json {
            let mut object = self.common.clone();
            object.extend(row);
            return print(&Value::Object(object).to_string());
        }
        self.table.push(row);
        Ok(())
    }

    /// Prints the rows added since the last table, without the columns that none of them fills.
    pub fn end_table(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.table);
        let Some(first) = rows.first() else {
            return Ok(());
        };
        let cells = |name| rows.iter().filter_map(move |row| row.get::<String>(name));
        let columns: Vec<_> = first
            .keys()
            .filter(|name| !cells(name).all(Value::is_null))
            .collect();

        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(&columns);
        for row in &rows {
            table.add_row(columns.iter().map(|name| match row.get(*name) {
                None | Some(Value::Null) => "-".to_owned(),
                Some(Value::String(text)) => text.clone(),
                Some(value) => value.to_string(),
            }));
        }
        for (column, name) in table.column_iter_mut().zip(columns) {
            if cells(name).any(Value::is_number) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        print(&format!("\n{}\n", table.trim_fmt()))
    }

    /// Keeps `svg` until the run is over.
    pub fn picture(&mut self, file: &PictureFile, svg: String) {
        self.pictures.push((file.clone(), svg));
    }

    /// Writes the pictures, unless a check has failed: a bad run must not replace a good one's.
    pub fn write_pictures(&mut self) -> Result<()> {
        for (file, svg) in std::mem::take(&mut self.pictures) {
            ensure!(!self.failed, "the run failed, so no picture was written");
            file.write(&svg)?;
            self.text(&format!("Wrote {file}"))?;
        }
        Ok(())
    }

    /// Explains an error on stderr and makes the command fail, but lets it go on.
    pub fn check(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failed = true;
            // With stderr closed there is nowhere left to complain; the exit status still tells.
            let _ = writeln!(io::stderr(), "error: {error:#}");
        }
    }

    pub fn has_failure(&self) -> bool {
        self.failed
    }
}

/// A reader that has gone away is no error: the checks still decide the exit status.
fn print(line: &str) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// `value` to so many decimal `places`, for a row.
pub fn rounded(value: f64, places: i32) -> f64 {
    let scale = 10f64.powi(places);
    (value * scale).round() / scale
}
