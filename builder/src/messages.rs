//! What a nested cargo says of its build.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use xshell::Cmd;

use crate::Result;

#[derive(Default)]
pub struct Messages {
    /// All that the compiler and cargo printed, if the build failed.
    pub failure: Option<String>,
    /// Those about the source, also from crates that were already built.
    pub warnings: Vec<String>,
    /// The files of each crate, those of the last crate last.
    pub products: Vec<PathBuf>,
    /// The environment variables that any crate or build script reads.
    pub variables: BTreeSet<String>,
}

impl Messages {
    /// Runs `cargo`, with `rustc_arguments` for its last crate.
    pub fn of(cargo: Cmd, rustc_arguments: &[String]) -> Result<Self> {
        let mut cargo = cargo.args(["--quiet", "--message-format=json"]);
        if !rustc_arguments.is_empty() {
            cargo = cargo.arg("--").args(rustc_arguments);
        }
        let output = cargo.ignore_status().output()?;
        let (mut this, mut diagnostics) = (Self::default(), String::new());
        // Procedural macros can print other lines.
        let lines = String::from_utf8_lossy(&output.stdout);
        for message in lines.lines().flat_map(serde_json::from_str::<Value>) {
            let diagnostic = &message["message"];
            if let Some(text) = diagnostic["rendered"].as_str() {
                let is_about_source = !diagnostic["spans"][0].is_null();
                if diagnostic["level"] == "warning" && is_about_source {
                    this.warnings.push(text.trim_end().into());
                }
                if diagnostic["level"] != "warning" || is_about_source {
                    diagnostics += text;
                }
            }
            for file in message["filenames"].as_array().into_iter().flatten() {
                this.products.extend(file.as_str().map(PathBuf::from));
            }
            if let Some(out_dir) = message["out_dir"].as_str() {
                let script_output = Path::new(out_dir).with_file_name("output");
                this.note_variables(&script_output, "rerun-if-env-changed=");
            }
        }
        for product in this.products.clone() {
            let stem = product.file_stem().unwrap_or_default().to_string_lossy();
            let name = format!("{}.d", stem.strip_prefix("lib").unwrap_or(&stem));
            this.note_variables(&product.with_file_name(name), "# env-dep:");
        }
        let failed = !output.status.success();
        this.failure = failed.then(|| diagnostics + &String::from_utf8_lossy(&output.stderr));
        Ok(this)
    }

    /// Cargo's messages leave these out, so they are read where it keeps them.
    fn note_variables(&mut self, file: &Path, marker: &str) {
        let text = fs::read_to_string(file).unwrap_or_default();
        let names = text
            .lines()
            .flat_map(|line| line.split_once(marker)?.1.split('=').next());
        self.variables.extend(names.map(str::to_owned));
    }
}
