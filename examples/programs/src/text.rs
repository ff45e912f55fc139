//! Reading a text file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, with every line ending in
/// `\n` and no terminal's colour codes. A name that ends in `.gz` is unpacked.
pub fn read(path: &Path) -> Result<String> {
    decode(path).with_context(|| format!("cannot read {}", path.display()))
}

fn decode(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let file: Box<dyn Read> = match path.extension() {
        Some(extension) if extension == "gz" => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(file),
    };
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file)
        .read_to_end(&mut bytes)?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        anyhow!("line {line} is not UTF-8: save the file in that encoding")
    })?;
    ensure!(
        !text.contains('\0'),
        "it has zero bytes: save it as text in UTF-8"
    );
    let text = match text.contains('\x1b') {
        true => anstream::adapter::strip_str(&text).to_string(),
        false => text,
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
