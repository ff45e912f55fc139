//! A CPU image, loaded as a shared library.

use std::error::Error;
use std::ffi::c_void;
use std::io::{self, Write};
use std::path::PathBuf;

use libloading::Library;
use slabheap_device::descriptor::{BODY_PREFIX, OVERFLOW_SYMBOL};
use slabheap_device::machine::Machine;

use super::Fault;
use super::thread::MACHINE;

/// A kernel.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    /// Takes the address of each argument.
    pub body: unsafe extern "C" fn(*const *const c_void),
    /// Fails the calling thread, given the size of the stack that it has overflowed.
    pub on_overflow: extern "C" fn(u32),
}

/// Each has its own file, so that it has its own statics, as a GPU module does.
#[derive(Debug)]
pub(crate) struct Program {
    library: Library,
    /// Closed after the library, since the loader would give it to whoever opens the same path next.
    _file: ImageFile,
}

impl Program {
    pub fn load(image: &[u8]) -> Result<Self, Fault> {
        let load = || -> Result<Self, Box<dyn Error>> {
            let (file, path) = store(image)?;
            // SAFETY: the builder made the image, with this export and no initialisers.
            unsafe {
                let library = Library::new(path.as_os_str())?;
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
        // SAFETY: `#[kernel]` and the device crate give these exports these types.
        let find = || unsafe {
            Ok(Entry {
                body: *self.library.get([BODY_PREFIX, kernel].concat())?,
                on_overflow: *self.library.get(OVERFLOW_SYMBOL)?,
            })
        };
        find().map_err(|error: libloading::Error| unusable(&error))
    }
}

#[cfg(target_os = "linux")]
type ImageFile = std::fs::File;

/// The file is in no directory, so nothing is left however the process ends.
#[cfg(target_os = "linux")]
fn store(image: &[u8]) -> io::Result<(ImageFile, PathBuf)> {
    use std::os::fd::FromRawFd;

    // SAFETY: the name ends in NUL.
    let descriptor = unsafe { libc::memfd_create(c"slabheap".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and nothing else owns it.
    let mut file = unsafe { ImageFile::from_raw_fd(descriptor) };
    file.write_all(image)?;
    // By our process id, since a debugger opens this path too.
    let process = std::fs::canonicalize("/proc/self")?;
    Ok((file, process.join(format!("fd/{descriptor}"))))
}

#[cfg(not(target_os = "linux"))]
type ImageFile = tempfile::TempPath;

#[cfg(not(target_os = "linux"))]
fn store(image: &[u8]) -> io::Result<(ImageFile, PathBuf)> {
    let mut file = tempfile::NamedTempFile::with_suffix(std::env::consts::DLL_SUFFIX)?;
    file.write_all(image)?;
    let path = file.path().into();
    Ok((file.into_temp_path(), path))
}

fn unusable(error: &dyn Error) -> Fault {
    Fault::Image(error.source().unwrap_or(error).to_string())
}
