//! A heap's statistics as text.

use std::fmt;

use bytesize::ByteSize;
use comfy_table::{CellAlignment, Table, presets};

use super::Stats;

/// `bytes` in binary units. It takes two decimals to tell the classes above 1 KiB apart.
pub(super) fn human(bytes: u64) -> String {
    format!("{:.2}", ByteSize(bytes)).replace(".00", "")
}

impl Stats {
    /// What room is left, and what has found none, in a line each.
    pub(super) fn room(&self) -> [String; 2] {
        let (free, run) = (human(self.free_bytes), human(self.largest_free_run));
        let failures = match self.failed_requests {
            0 => "none".to_owned(),
            count => format!("{count}, largest {}", human(self.largest_failed_request)),
        };
        [
            format!("Free: {free}, largest run {run}"),
            format!("Failed requests: {failures}"),
        ]
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name, blocks: u64, bytes, slots: u64| {
            [name, blocks.to_string(), human(bytes), slots.to_string()]
        };
        let classes = self.classes.iter().map(|class| {
            let size = human(class.size);
            row(size, class.live_blocks, class.live_bytes, class.free_slots)
        });
        let slots = self.classes.iter().map(|class| class.free_slots).sum();
        let total = row("Total".into(), self.live_blocks, self.live_bytes, slots);

        let mut table = Table::new();
        table
            .load_style(presets::ASCII_MARKDOWN)
            .set_header(["Block size", "Live blocks", "Live bytes", "Free slots"])
            .add_rows(classes.chain([total]));
        for column in table.column_iter_mut() {
            column.set_cell_alignment(CellAlignment::Right);
        }
        let (mapped, peak) = (human(self.mapped_bytes), human(self.peak_bytes));
        write!(
            f,
            "{table}\nMapped: {mapped}, peak in use {peak}\n{}",
            self.room().join("\n")
        )?;
        (self.obstacle.iter()).try_for_each(|it| write!(f, "\nCould not grow: {it}"))
    }
}
