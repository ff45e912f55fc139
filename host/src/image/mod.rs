//! Compiled kernels.

mod prune;

use std::borrow::Cow;

use slabheap_device::descriptor::UPKEEP_PREFIX;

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
    pub(crate) selection: Selection,
    pub(crate) is_sanitized: bool,
}

/// Which kernels a module gets.
#[derive(Clone, Copy)]
pub(crate) enum Selection {
    All,
    Named(&'static [&'static str]),
    NotStarting(&'static str),
}

impl Selection {
    fn names(self, kernel: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.contains(&kernel),
            Self::NotStarting(prefix) => !kernel.starts_with(prefix),
        }
    }

    /// Whether a program may ask for `kernel`. The host's own come with those that need them.
    pub fn allows(self, kernel: &str) -> bool {
        self.names(kernel) || kernel.starts_with(UPKEEP_PREFIX)
    }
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
        Self {
            ptx,
            amdgcn,
            cpu,
            selection: Selection::All,
            is_sanitized: true,
        }
    }

    /// The same image, of which a module gets only the kernels with these `names`.
    ///
    /// NVIDIA's driver compiles every kernel of a module when it is loaded. So a program that uses
    /// a few kernels of a large crate starts sooner this way.
    ///
    /// ```
    /// # use slabheap::Image;
    /// # mod kernels { #[slabheap_device::kernel] pub fn build() {} #[slabheap_device::kernel] pub fn walk() {} }
    /// # static KERNELS: Image = unsafe { Image::new(None, &[], &[]) };
    /// static TREES: Image = KERNELS.only(&[kernels::build.name(), kernels::walk.name()]);
    /// ```
    #[must_use]
    pub const fn only(self, names: &'static [&'static str]) -> Self {
        Self {
            selection: Selection::Named(names),
            ..self
        }
    }

    /// The same image, less the kernels whose names start with `prefix`.
    #[doc(hidden)]
    #[must_use]
    pub const fn without(self, prefix: &'static str) -> Self {
        Self {
            selection: Selection::NotStarting(prefix),
            ..self
        }
    }

    /// The same image, in which the CPU back end looks for neither data races nor wild accesses. Only
    /// an image for tests has those checks.
    #[must_use]
    pub const fn without_sanitizer(self) -> Self {
        Self {
            is_sanitized: false,
            ..self
        }
    }

    /// The [`ptx`](Self::ptx) that a driver is given: that of the [chosen](Self::only) kernels.
    pub fn chosen_ptx(&self) -> Option<Cow<'static, str>> {
        self.ptx.map(|ptx| match self.selection {
            Selection::All => ptx.into(),
            some => prune::keep_kernels(ptx, |kernel| some.names(kernel)).into(),
        })
    }

    pub(crate) fn has_ptx_lines(&self) -> bool {
        self.ptx.is_some_and(|ptx| ptx.contains(prune::LINE_TABLES))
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
