//! Writes the allocator for CUDA C++.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use slabheap_export::{HEADER, SIZES};

use crate::Refusal;
use crate::report::Report;

const PTX: Option<&str> = include!(concat!(env!("OUT_DIR"), "/slabheap_export.rs"));

pub fn run(dir: &Path, report: &mut Report) -> Result<()> {
    let ptx = PTX.ok_or(slabheap::Error::NoGpuCode);
    let ptx = hide_helpers(ptx.context(Refusal::new("cannot export"))?);
    let header = HEADER
        .replace("@SMALLEST@", &SIZES.start().to_string())
        .replace("@LARGEST@", &SIZES.end().to_string());
    let cannot_write = |path: &Path| Refusal::new(format!("cannot write {}", path.display()));
    fs::create_dir_all(dir).with_context(|| cannot_write(dir))?;
    for (name, text) in [("slabheap.cuh", header), ("slabheap.ptx", ptx)] {
        let path = dir.join(name);
        fs::write(&path, &text).with_context(|| cannot_write(&path))?;
        report.row(&json!({ "file": path.to_string_lossy(), "bytes": text.len() }))?;
    }
    report.text("The top of slabheap.cuh says how to build with it.")
}

/// Makes routines such as `memcmp` private, so that they link beside a program's own.
fn hide_helpers(ptx: &str) -> String {
    let lines = ptx.split_inclusive('\n').map(|line| {
        let private = line
            .strip_prefix(".visible ")
            .or(line.strip_prefix(".weak "));
        private
            .filter(|_| !line.contains(" slabheap_"))
            .unwrap_or(line)
    });
    lines.collect()
}
