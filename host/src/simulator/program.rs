//! A CPU image, loaded as a shared library.

use std::env::consts::DLL_SUFFIX;
use std::error::Error;
use std::ffi::c_void;
use std::io::Write;

use libloading::Library;
use slabheap_device::machine::Machine;
use tempfile::TempPath;

use super::Fault;
use super::thread::MACHINE;

/// A kernel. It takes the address of each argument.
pub(crate) type Entry = unsafe extern "C" fn(*const *const c_void);

/// Each has its own file, so that it has its own statics, as a GPU module does.
#[derive(Debug)]
pub(crate) struct Program {
    library: Library,
    _file: TempPath,
}

impl Program {
    pub fn load(image: &[u8]) -> Result<Self, Fault> {
        let load = || -> Result<Self, Box<dyn Error>> {
            let mut file = tempfile::Builder::new()
                .prefix("slabheap")
                .suffix(DLL_SUFFIX)
                .tempfile()?;
            file.write_all(image)?;
            let file = file.into_temp_path();
            // SAFETY: the builder made the image, with this export and no initialisers.
            unsafe {
                let library = Library::new(file.as_os_str())?;
                library.get::<extern "C" fn(&'static Machine)>("slabheap_install")?(&MACHINE);
                Ok(Self {
                    library,
                    _file: file,
                })
            }
        };
        load().map_err(|error| unusable(&*error))
    }

    /// The address of an exported static.
    pub fn variable(&self, name: &str) -> Result<u64, Fault> {
        // SAFETY: only the address is taken.
        let symbol = unsafe { self.library.get::<*mut u8>(name) };
        let symbol = symbol.map_err(|error| unusable(&error))?;
        Ok(symbol.expose_provenance() as u64)
    }

    /// The result is valid while `self` lives.
    pub fn entry(&self, kernel: &str) -> Result<Entry, Fault> {
        // SAFETY: `#[kernel]` gives every export with this prefix this type.
        let symbol = unsafe {
            self.library
                .get::<Entry>(format!("slabheap_kernel_{kernel}"))
        };
        symbol.map(|entry| *entry).map_err(|error| unusable(&error))
    }
}

fn unusable(error: &dyn Error) -> Fault {
    Fault::Image(error.source().unwrap_or(error).to_string())
}
