//! The features of the crate that is being compiled.

use std::collections::BTreeSet;
use std::env;

/// Sorted, with commas between them. `cfg!` can test a feature but not list them, so they are read
/// from the arguments of the rustc that runs this macro.
pub fn enabled() -> String {
    let features: BTreeSet<_> = env::args_os()
        .filter_map(|argument| {
            let name = argument.to_str()?.strip_prefix("feature=\"")?;
            name.strip_suffix('"').map(str::to_owned)
        })
        .collect();
    Vec::from_iter(features).join(",")
}
