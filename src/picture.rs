//! The files that `--map` and `--plot` name.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::Refusal;

/// A path that could be written when the command started.
#[derive(Clone, PartialEq)]
pub struct PictureFile(PathBuf);

impl PictureFile {
    /// Refuses a path with the other bad arguments, so that no long run ends unable to save.
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        PathBufValueParser::new().try_map(|path| match probe(&path) {
            Ok(()) => Ok(Self(path)),
            Err(error) => Err(format!("cannot write it: {error}")),
        })
    }

    pub fn write(&self, svg: &str) -> Result<()> {
        fs::write(&self.0, svg).with_context(|| Refusal::new(format!("cannot write {self}")))
    }
}

/// Opens `path` for writing, and leaves it as it was.
fn probe(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            File::options().write(true).open(path).map(drop)
        }
        created => created.and_then(|_| fs::remove_file(path)),
    }
}

impl fmt::Display for PictureFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
