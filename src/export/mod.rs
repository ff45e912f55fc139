//! Writes the allocator for CUDA C++.

mod asm;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use slabheap_export::{HEADERS, NUMBERS};

use crate::Refusal;
use crate::report::Report;

const PTX: Option<&str> = include!(concat!(env!("OUT_DIR"), "/slabheap_export.rs"));

/// For build lines that link the allocator.
const EMPTY_PTX: &str =
    "// slabheap.cuh has the whole allocator, so a build need not link this file.
.version 7.3
.target sm_70
.address_size 64
";

pub fn run(dir: &Path, report: &mut Report) -> Result<()> {
    let ptx = PTX.ok_or(slabheap::Error::NoGpuCode);
    let macros = asm::macros(ptx.context(Refusal::new("cannot export"))?)?;
    let filled = |text: &str| {
        let fill =
            |text: String, (name, number): &(&str, u64)| text.replace(name, &number.to_string());
        NUMBERS
            .iter()
            .fold(text.into(), fill)
            .replace("@PTX@", &macros)
    };
    let cannot_write = |path: &Path| Refusal::new(format!("cannot write {}", path.display()));
    fs::create_dir_all(dir).with_context(|| cannot_write(dir))?;
    let headers = HEADERS.map(|(name, text)| (name, filled(text)));
    for (name, text) in headers
        .into_iter()
        .chain([("slabheap.ptx", EMPTY_PTX.into())])
    {
        let path = dir.join(name);
        fs::write(&path, &text).with_context(|| cannot_write(&path))?;
        report.row(&json!({ "file": path.to_string_lossy(), "bytes": text.len() }))?;
    }
    report.text("The top of each header says how to use it.")
}
