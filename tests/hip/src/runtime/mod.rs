//! The exported calls, which answer as the source of ROCm's runtime does.
//!
//! Work runs as it is queued, one call at a time. Each call trusts its pointers as far as the real
//! one does, and the numbers are written apart from the host crate's on purpose.
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each call's contract is HIP's"
)]

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::c_int;
use std::str::FromStr;
use std::sync::{LazyLock, Mutex};

use fastrand::Rng;

/// Exports calls whose bodies have the locked [`Runtime`] under the name given first.
macro_rules! calls {
    ($runtime:ident; $(fn $name:ident($($parameter:tt: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_variables, unused_unsafe, unreachable_code, clippy::unused_unit)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> std::ffi::c_int {
            let call = |$runtime: &mut super::Runtime| -> super::Answer {
                $runtime.check_health(stringify!($name))?;
                unsafe { $body };
                Ok(())
            };
            call(&mut super::RUNTIME.lock().unwrap()).map_or_else(|error| error as _, |()| 0)
        }
    )*};
}

mod capture;
mod devices;
mod faults;
mod managed;
mod mapping;
mod memory;
mod modules;
mod streams;

#[derive(Clone, Copy, Debug)]
enum Error {
    InvalidValue = 1,
    OutOfMemory = 2,
    InvalidDevice = 101,
    InvalidImage = 200,
    NoBinaryForGpu = 209,
    InvalidHandle = 400,
    NotFound = 500,
    NotReady = 600,
    IllegalAddress = 700,
    CaptureUnsupported = 900,
    CaptureInvalidated = 901,
}

type Answer<T = ()> = Result<T, Error>;

/// A stream, event, graph, module, function or pool.
type Handle = usize;

const DEVICES: c_int = 2;

thread_local! {
    static CURRENT_DEVICE: Cell<c_int> = const { Cell::new(0) };
}

static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(|| {
    Mutex::new(Runtime {
        processor: setting("STAND_IN_PROCESSOR", "gfx942".into()),
        version: setting("STAND_IN_VERSION", 70_051_831),
        has_hmm: setting("STAND_IN_HMM", true),
        random: Rng::with_seed(setting("SLABHEAP_SEED", 0)),
        budget: setting("STAND_IN_BUDGET", u64::MAX),
        stack_size: 1024,
        // Handles up to 2 have meanings of their own.
        last_handle: 2,
        ..Runtime::default()
    })
});

#[derive(Default)]
struct Runtime {
    processor: String,
    version: c_int,
    has_hmm: bool,
    random: Rng,
    budget: u64,
    stack_size: usize,
    faults: faults::Faults,
    last_handle: Handle,

    /// By first address.
    allocations: BTreeMap<u64, memory::Allocation>,
    pools: HashMap<Handle, memory::Pool>,
    pieces: HashMap<Handle, mapping::Piece>,
    pages: BTreeMap<u64, managed::Page>,
    streams: HashMap<Handle, streams::Stream>,
    events: HashMap<Handle, streams::Event>,
    graphs: HashMap<Handle, Vec<streams::Work>>,
    modules: modules::Modules,
}

impl Runtime {
    fn is_rocm_7(&self) -> bool {
        self.version >= 70_000_000
    }

    fn new_handle(&mut self) -> Handle {
        self.last_handle += 1;
        self.last_handle
    }
}

fn setting<T: FromStr>(name: &str, default: T) -> T {
    let parse = |text: String| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} cannot be {text}"))
    };
    std::env::var(name).map_or(default, parse)
}

fn require(holds: bool, otherwise: Error) -> Answer {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check_device(device: c_int) -> Answer {
    require((0..DEVICES).contains(&device), Error::InvalidDevice)
}

/// Writes an output, which must not be null.
unsafe fn put<T>(output: *mut T, value: T) -> Answer {
    require(!output.is_null(), Error::InvalidValue)?;
    unsafe { output.write_unaligned(value) };
    Ok(())
}
