//! Compiles a kernel crate's tests ahead of time, for a GPU machine that has no Rust.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Result, bail};
use slabheap_build::Target;

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(Into::into).collect();
    let [crate_dir, out_dir] = &arguments[..] else {
        bail!("usage: slabheap-test-images KERNEL_CRATE_DIR OUT_DIR");
    };
    fs::create_dir_all(out_dir)?;
    for target in Target::selected(Target::ALL)? {
        let image = slabheap_test::compile(crate_dir, &target)?;
        fs::write(out_dir.join(target.to_string()), image)?;
    }
    Ok(())
}
