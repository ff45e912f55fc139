//! Finding kernels in PTX.

use anyhow::{Context, Result};

/// Each kernel's name and text.
pub fn entries(ptx: &str) -> impl Iterator<Item = (&str, &str)> {
    let texts = ptx.split(".entry ").skip(1);
    texts.filter_map(|text| text.split_once("\n}\n")?.0.split_once('('))
}

pub fn entry<'a>(ptx: &'a str, kernel: &str) -> Result<&'a str> {
    let text = entries(ptx).find_map(|(name, text)| (name == kernel).then_some(text));
    text.with_context(|| format!("no kernel named {kernel}"))
}
