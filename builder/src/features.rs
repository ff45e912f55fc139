//! The features that a program enables on its kernel crate.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;

use cargo_platform::{Cfg, Platform};
use cargo_toml::Manifest;

use crate::{Error, Result};

/// The features of a kernel crate that an image is built with. `default` is one like any other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Features(BTreeSet<String>);

impl Default for Features {
    /// The crate's default features.
    fn default() -> Self {
        Self::exactly("default")
    }
}

impl Features {
    /// Those in a list with commas between them, and no others.
    pub fn exactly(list: &str) -> Self {
        let names = list.split(',').filter(|name| !name.is_empty());
        Self(names.map(str::to_owned).collect())
    }

    pub(crate) fn has_default(&self) -> bool {
        self.0.contains("default")
    }

    /// All but `default`.
    pub(crate) fn named(&self) -> Vec<&str> {
        let names = self.0.iter().map(String::as_str);
        names.filter(|&name| name != "default").collect()
    }

    /// What the package in `program`, whose build script this is, asks of its dependency `package`:
    /// where it names it, and through those of its own features that are on.
    pub(crate) fn asked_of(package: &str, program: &Path) -> Result<Self> {
        let path = program.join("Cargo.toml");
        let manifest = Manifest::from_path(&path).map_err(|error| Error::Manifest {
            path,
            problem: error.to_string(),
        })?;
        let own = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
        let enabled = own.split(',').flat_map(|name| manifest.features.get(name));
        let forwarded = Vec::from_iter(enabled.flatten().flat_map(|it| it.split_once('/')));

        let platforms = manifest
            .target
            .iter()
            .filter(|(platform, _)| is_current(platform));
        let mut entries = (manifest.dependencies.iter())
            .chain(platforms.flat_map(|(_, tables)| &tables.dependencies))
            .filter(|(key, entry)| entry.package().unwrap_or(key) == package)
            .peekable();
        if entries.peek().is_none() {
            return Ok(Self::default());
        }
        let mut features = BTreeSet::new();
        for (key, entry) in entries {
            if entry.detail().is_none_or(|it| it.default_features) {
                features.insert("default".into());
            }
            features.extend(entry.req_features().iter().cloned());
            let to_it = forwarded
                .iter()
                .filter(|(to, _)| to.trim_end_matches('?') == key);
            features.extend(to_it.map(|&(_, feature)| feature.into()));
        }
        Ok(Self(features))
    }
}

/// Whether the key of a `[target]` table means the platform that the program is built for.
fn is_current(platform: &str) -> bool {
    let variables = env::vars_os().flat_map(|(name, value)| {
        let name = name.to_str()?.strip_prefix("CARGO_CFG_")?.to_lowercase();
        Some((name, value.into_string().ok()?))
    });
    let settings = variables.flat_map(|(name, values)| {
        let pairs = values.split(',').map(|value| format!("{name}={value:?}"));
        Vec::from_iter(pairs.chain([name.clone()]))
    });
    let settings = Vec::from_iter(settings.flat_map(|it| it.parse::<Cfg>()));
    let triple = env::var("TARGET").unwrap_or_default();
    (platform.parse::<Platform>()).is_ok_and(|it| it.matches(&triple, &settings))
}
