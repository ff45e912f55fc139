//! Hashes this crate's source, so that an image which another version of it has made is not reused.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    hash("src".as_ref(), &mut hasher)?;
    println!(
        "cargo::rustc-env=SLABHEAP_BUILDER_HASH={:x}",
        hasher.finish()
    );
    println!("cargo::rerun-if-changed=src");
    Ok(())
}

fn hash(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        return fs::read(path).map(|text| text.hash(hasher));
    }
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| hash(entry, hasher))
}
