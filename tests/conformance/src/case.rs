//! A function under test, and the macros that make tables of them.

use crate::{Kind, Trace};

/// What one thread computes with. Each operand is in the low bytes of its word.
pub type Operands = [u128; 3];

/// Which operands a case is run with.
#[derive(Clone, Copy, Debug)]
pub enum Plan {
    /// The edge values in every pair, and seeded ones.
    Edges,
    /// This many, drawn from both.
    Sample(usize),
    /// A launch for each [`Phase`]. The operands are the phase, the thread and the crowd's size.
    Crowd,
}

/// A launch of a [`Plan::Crowd`].
#[derive(Clone, Copy, Debug)]
pub enum Phase {
    /// One thread makes the state.
    SetUp,
    /// Whole blocks of threads work on it at once. The host runs them in order.
    Contend,
    /// One thread records it.
    Tally,
}

/// One function. Images leave out its description.
pub struct Case {
    /// Calls it.
    pub run: fn(&Operands, &mut Trace),
    /// Its name, or its source if it is an expression.
    #[cfg(not(slabheap_image))]
    pub name: &'static str,
    /// The names and types of its operands.
    #[cfg(not(slabheap_image))]
    pub operands: &'static [(&'static str, Kind)],
    /// Their values.
    #[cfg(not(slabheap_image))]
    pub plan: Plan,
}

impl Case {
    #[cfg_attr(slabheap_image, allow(unused_variables))]
    pub(crate) const fn new(
        name: &'static str,
        plan: Plan,
        operands: &'static [(&'static str, Kind)],
        run: fn(&Operands, &mut Trace),
    ) -> Self {
        Self {
            run,
            #[cfg(not(slabheap_image))]
            name,
            #[cfg(not(slabheap_image))]
            operands,
            #[cfg(not(slabheap_image))]
            plan,
        }
    }
}

/// A case that binds its operands and its trace to these names, and evaluates `$body`.
macro_rules! case {
    ($name:expr, $plan:expr, ($($operand:ident: $type:ty),*), $trace:ident => $body:expr) => {
        $crate::Case::new(
            $name,
            $plan,
            &[$((stringify!($operand), <$type as $crate::kind::Plain>::KIND)),*],
            |operands, $trace| {
                let [$($operand,)* ..] = operands;
                $(let $operand = <$type as $crate::kind::Plain>::read($operand);)*
                $body
            },
        )
    };
}

/// A section with a case for each expression. Each is a function of its own, so that the compiler
/// matches it against the instructions with nothing shared.
macro_rules! operations {
    ($operands:tt => $($operation:expr),* $(,)?) => {
        &[$(case!(
            stringify!($operation),
            $crate::Plan::Edges,
            $operands,
            trace => trace.record("the result", &$operation)
        )),*]
    };
}

/// A section with a case for each `fn(&mut Rng, &mut Trace)`, which `$runs` threads run with a seed
/// each.
macro_rules! programs {
    ($runs:expr => $($program:expr),* $(,)?) => {
        &[$(case!(
            stringify!($program),
            $crate::Plan::Sample($runs),
            (seed: $crate::kind::Seed),
            trace => $program(&mut fastrand::Rng::with_seed(seed.0), trace)
        )),*]
    };
}
