//! Compiles a kernel crate's tests ahead of time, for a GPU machine that has no Rust.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, bail};
use slabheap_build::{Features, Target};

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(Into::into).collect();
    let ([crate_dir, out_dir] | [crate_dir, out_dir, _]) = &arguments[..] else {
        bail!("usage: slabheap-test-images KERNEL_CRATE_DIR OUT_DIR [FEATURE,...]");
    };
    let list = arguments.get(2).map(|list| list.to_string_lossy());
    let features = list.map_or_else(Features::default, |list| Features::exactly(&list));
    fs::create_dir_all(out_dir)?;
    for target in Target::selected(Target::ALL)? {
        let image = slabheap_test::compile_with(crate_dir, &features, &target)?;
        fs::write(out_dir.join(target.to_string()), image)?;
    }
    Ok(())
}
