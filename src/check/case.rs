//! What a case is. The test suite has cases of this kind too.

use anyhow::Result;
use slabheap::Device;

/// Lists functions as cases: `pub const CASES: &[Case] = cases![one, another];`.
#[macro_export]
macro_rules! cases {
    ($($case:ident),* $(,)?) => { &[$((stringify!($case), $case)),*] };
}

/// Lists modules, each of which has a `CASES`.
#[macro_export]
macro_rules! modules {
    ($($module:ident),* $(,)?) => { &[$((stringify!($module), $module::CASES)),*] };
}

/// Fails the case, with what it found, unless `found` equals `expected`.
#[macro_export]
macro_rules! ensure_eq {
    ($found:expr, $expected:expr $(, $($context:tt)+)?) => {
        match (&$found, &$expected) {
            (found, expected) => anyhow::ensure!(
                found == expected,
                "{} is {found:?}, not {expected:?}{}",
                stringify!($found),
                String::new() $(+ ": " + &format!($($context)+))?
            ),
        }
    };
}

/// Fails the case, with what it found, unless `call` gives an error that matches the pattern.
#[macro_export]
macro_rules! ensure_refused {
    ($call:expr, $error:pat $(if $guard:expr)?) => {
        match $call.map(drop) {
            Err($error) $(if $guard)? => {}
            other => anyhow::bail!("{} gave {other:?}, not {}", stringify!($call), stringify!($error)),
        }
    };
}

/// A case's name and body.
pub type Case = (&'static str, fn(&Device) -> Result<()>);

/// The error by which a case reports itself as skipped.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Skip(pub &'static str);

/// Ends a case that does not apply to its device: `return skip("needs CUDA");`.
pub fn skip(reason: &'static str) -> Result<()> {
    Err(Skip(reason).into())
}
