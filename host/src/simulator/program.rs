//! A CPU image, loaded as a shared library.

use std::error::Error;
use std::ffi::c_void;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::slice;
use std::sync::Arc;

use libloading::Library;
use slabheap_device::descriptor::{
    BODY_PREFIX, DESCRIPTOR_PREFIX, Head, OVERFLOW_SYMBOL, Parameter,
};
use slabheap_device::machine::Machine;
use slabheap_device::sanitizer::{INSTALL_SYMBOL, Install};

use super::Fault;
use super::sanitizer::HOOKS;
use super::thread::MACHINE;

/// A kernel.
pub(crate) struct Entry {
    pub name: &'static str,
    /// Takes the address of each argument.
    pub body: unsafe extern "C" fn(*const *const c_void),
    /// Fails the calling thread, given the size of the stack that it has overflowed.
    pub on_overflow: extern "C" fn(u32),
    /// Those of its parameters, in bytes.
    pub sizes: Vec<usize>,
    /// None where a test has made the kernel by hand.
    pub program: Option<Arc<Program>>,
}

impl Entry {
    /// Whether the sanitizer is to check it.
    pub fn is_watched(&self) -> bool {
        self.program.as_ref().is_some_and(|it| it.is_watched)
    }

    /// The addresses of its code and statics, if it reports its accesses.
    pub(super) fn image(&self) -> Range<usize> {
        self.program
            .as_ref()
            .map_or(0..0, |it| it.addresses.clone())
    }

    /// The user's own place among these return addresses, which have the innermost first.
    pub(super) fn source_line(&self, calls: &[usize]) -> Option<String> {
        let (program, image) = (self.program.as_ref()?, self.image());
        let offsets = calls
            .iter()
            .filter(|it| image.contains(it))
            .map(|it| it - image.start);
        cfg_select! {
            feature = "source-lines" => super::source::line(&program.path, offsets),
            _ => (&program.path, offsets, None).2,
        }
    }
}

/// Each has its own file, so that it has its own statics, as a GPU module does.
#[derive(Debug)]
pub(crate) struct Program {
    library: Library,
    path: PathBuf,
    addresses: Range<usize>,
    is_watched: bool,
    /// Closed after the library, since the loader would give it to whoever opens the same path next.
    _file: ImageFile,
}

impl Program {
    pub fn load(image: &[u8], is_sanitized: bool) -> Result<Self, Fault> {
        let load = || -> Result<Self, Box<dyn Error>> {
            let (file, path) = store(image)?;
            // SAFETY: the builder made the image, with this export and no initialisers.
            unsafe {
                let library = Library::new(path.as_os_str())?;
                let (mut ends, install) = ([0; 2], library.get::<Install>(INSTALL_SYMBOL).ok());
                match &install {
                    Some(install) => install(&HOOKS, &mut ends),
                    None => library.get::<extern "C" fn(&'static Machine)>("slabheap_install")?(
                        &MACHINE,
                    ),
                }
                Ok(Self {
                    is_watched: is_sanitized && install.is_some(),
                    addresses: ends[0]..ends[1],
                    path,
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

    pub fn entry(self: &Arc<Self>, name: &'static str) -> Result<Entry, Fault> {
        // SAFETY: `#[kernel]` and the device crate give these exports these types.
        let find = || unsafe {
            let head: *const Head = *self.library.get([DESCRIPTOR_PREFIX, name].concat())?;
            let parameters =
                slice::from_raw_parts(head.add(1).cast::<Parameter>(), (*head).parameters as usize);
            Ok(Entry {
                name,
                body: *self.library.get([BODY_PREFIX, name].concat())?,
                on_overflow: *self.library.get(OVERFLOW_SYMBOL)?,
                sizes: Vec::from_iter(parameters.iter().map(|it| it.value.size as usize)),
                program: Some(self.clone()),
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
