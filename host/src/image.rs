//! Compiled kernels.

/// A kernel crate, compiled for each back end by `slabheap-build`.
///
/// It is program text, trusted like the rest of the executable, so safe code cannot make one up:
///
/// ```compile_fail,E0133
/// slabheap::Image::new(None, &[], b"any shared library");
/// ```
#[derive(Clone, Copy)]
pub struct Image {
    pub(crate) ptx: Option<&'static str>,
    pub(crate) amdgcn: &'static [(&'static str, &'static [u8])],
    pub(crate) cpu: &'static [u8],
}

impl Image {
    /// The image with these parts. The code that `slabheap-build` writes calls this.
    ///
    /// # Safety
    /// Each part is what `slabheap-build` made of a kernel crate, or something that its back end
    /// refuses to load. Loading `cpu` runs its initialisers.
    pub const unsafe fn new(
        ptx: Option<&'static str>,
        amdgcn: &'static [(&'static str, &'static [u8])],
        cpu: &'static [u8],
    ) -> Self {
        Self { ptx, amdgcn, cpu }
    }

    /// The code for NVIDIA GPUs; `None` if it was built without the device toolchain.
    pub const fn ptx(&self) -> Option<&'static str> {
        self.ptx
    }

    /// The code for AMD GPUs: each target's name, such as `gfx942`, and its code object.
    pub const fn amdgcn(&self) -> &'static [(&'static str, &'static [u8])] {
        self.amdgcn
    }

    /// The code for the CPU back end: a shared library.
    pub const fn cpu(&self) -> &'static [u8] {
        self.cpu
    }
}
