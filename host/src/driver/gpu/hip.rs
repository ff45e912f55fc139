//! What HIP does its own way: code objects, the grain of memory, and what an address is.

use std::ffi::c_int;
use std::ptr;

use bytemuck::Zeroable;

use super::api::call;
use super::api::table::{HipCalls, HipDeviceProperties, HipPointerAttributes, hip};
use super::{Gpu, call_in_context, succeeded, text_before_nul};
use crate::driver::Handle;
use crate::{AddressInfo, Error, Image, Owner, Result};

/// The first version of ROCm 7, as `hipRuntimeGetVersion` gives it.
pub(super) const ROCM_7: i32 = 70_000_000;

/// ROCm 6.4, the first to load a code object for a family of processors.
const FIRST_WITH_FAMILIES: c_int = 60_400_000;

/// The family that LLVM puts a processor in.
fn family(processor: &str) -> Option<&'static str> {
    let number = processor.strip_prefix("gfx")?;
    Some(match number.as_bytes() {
        [b'9', b'0', b'0' | b'2' | b'4' | b'6' | b'9' | b'c'] => "gfx9-generic",
        b"942" | b"950" => "gfx9-4-generic",
        [b'1', b'0', b'1', _] => "gfx10-1-generic",
        [b'1', b'0', b'3', _] => "gfx10-3-generic",
        [b'1', b'1', b'0' | b'5', _] => "gfx11-generic",
        [b'1', b'2', b'0', _] => "gfx12-generic",
        _ => return None,
    })
}

/// The code object that was built for `processor`, or else for its family.
fn choose(image: &Image, processor: &str, version: c_int) -> Result<&'static [u8]> {
    let built_for = |wanted| image.amdgcn.iter().find(|(target, _)| *target == wanted);
    let family = family(processor).filter(|_| version >= FIRST_WITH_FAMILIES);
    match built_for(processor).or_else(|| built_for(family?)) {
        Some((_, object)) => Ok(object),
        None if image.ptx.is_none() && image.amdgcn.is_empty() => Err(Error::NoGpuCode),
        None => Err(Error::NoCodeFor(processor.into())),
    }
}

impl Gpu {
    pub(super) fn load_code_object(&self, calls: &HipCalls, image: &Image) -> Result<Handle> {
        let (mut properties, mut version) = (HipDeviceProperties::zeroed(), 0);
        // SAFETY: the outputs are locals.
        unsafe {
            call!(
                self.api,
                calls.device_properties(&mut properties, self.device)
            )?;
            call!(self.api, calls.version(&mut version))?;
        }
        // Modes follow the name, as in `gfx942:sramecc+:xnack-`. Our code objects suit them all.
        let architecture = text_before_nul(&properties.architecture);
        let processor = architecture.split(':').next().unwrap_or_default();
        let object = choose(image, processor, version)?;

        let (mut module, object) = (Handle::default(), object.as_ptr().cast());
        // SAFETY: a code object states its own size, and this one outlives the module.
        unsafe {
            call_in_context!(
                self,
                module_load(&mut module, object, 0, ptr::null_mut(), ptr::null_mut())
            )
        }?;
        Ok(module)
    }

    /// What HIP knows of `address`, unless it is unregistered.
    fn hip_attributes(
        &self,
        calls: &HipCalls,
        address: u64,
    ) -> Result<Option<HipPointerAttributes>> {
        let mut found = HipPointerAttributes::default();
        // SAFETY: the output is a local, and any address may be asked about.
        let asked =
            unsafe { call_in_context!(self, calls.pointer_attributes(&mut found, address)) };
        // ROCm 6 refuses null.
        let is_known =
            succeeded(asked, hip::INVALID_VALUE)? && found.memory_type != hip::TYPE_UNREGISTERED;
        Ok(is_known.then_some(found))
    }

    /// The addresses by which the device and the host reach `address`.
    pub(super) fn hip_aliases(&self, calls: &HipCalls, address: u64) -> Result<[u64; 2]> {
        let found = self.hip_attributes(calls, address)?.unwrap_or_default();
        Ok([found.on_device, found.on_host])
    }

    /// The stack that a lane gets under `limit`. ROCm 6 caps it, and does not say so.
    pub(super) fn stack_within(&self, calls: &HipCalls, limit: usize) -> Result<usize> {
        let mut version = 0;
        // SAFETY: the output is a local.
        unsafe { call!(self.api, calls.version(&mut version)) }?;
        Ok(if version < ROCM_7 {
            limit.min(16 << 10)
        } else {
            limit
        })
    }

    pub(super) fn hip_address_info(&self, calls: &HipCalls, address: u64) -> Result<AddressInfo> {
        let Some(found) = self.hip_attributes(calls, address)? else {
            return Ok(AddressInfo::Unregistered);
        };
        let (mut start, mut size) = (0, 0);
        // SAFETY: the outputs are locals of their attributes' sizes.
        self.in_context(|api| unsafe {
            call!(api, calls.address_range(&mut start, &mut size, address))?;
            // That gives registered host memory no base. This gives its base as the host sees it,
            // and `address` may be the device's. The size that goes with it has only 32 bits.
            if start == 0 && found.memory_type == hip::TYPE_HOST {
                let output = (&raw mut start).cast();
                call!(
                    api,
                    calls.pointer_attribute(output, hip::RANGE_START, address)
                )?;
                start = address - (found.on_host - start);
            }
            Ok(())
        })?;
        let owner = Owner {
            device: found.device as usize,
            allocation: start..start.saturating_add(size as u64),
        };
        Ok(match found.memory_type {
            _ if found.is_managed != 0 => AddressInfo::Managed(owner),
            hip::TYPE_HOST => AddressInfo::Pinned(owner),
            _ => AddressInfo::Device(owner),
        })
    }

    /// Makes new managed memory coarse-grained, or frees it.
    ///
    /// # Safety
    /// Nothing else knows of the allocation yet.
    pub(super) unsafe fn coarsen(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        self.in_context(|api| unsafe {
            call!(
                api,
                advise(address, bytes, hip::SET_COARSE_GRAIN, self.device)
            )
            .inspect_err(|_| _ = call!(api, free(address)))
        })
    }

    /// Freeing alone would leave the advice in the kernel's tables, for whoever gets the pages next.
    pub(super) fn take_back_coarse_advice(&self, calls: &HipCalls, address: u64) -> Result<()> {
        let (mut start, mut size) = (0, 0);
        // SAFETY: the outputs are locals, and advice changes no contents.
        self.in_context(|api| unsafe {
            call!(api, calls.address_range(&mut start, &mut size, address))?;
            call!(
                api,
                advise(start, size, hip::UNSET_COARSE_GRAIN, self.device)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{FIRST_WITH_FAMILIES, Image, choose};

    #[test]
    fn a_processor_gets_its_own_code_else_its_familys_else_advice() {
        let image = Image {
            selection: crate::image::Selection::All,
            is_sanitized: false,
            ptx: None,
            amdgcn: &[("gfx11-generic", b"family"), ("gfx1100", b"own")],
            cpu: &[],
        };
        assert_eq!(
            choose(&image, "gfx1100", FIRST_WITH_FAMILIES).unwrap(),
            b"own"
        );
        assert_eq!(
            choose(&image, "gfx1151", FIRST_WITH_FAMILIES).unwrap(),
            b"family"
        );
        for (processor, version) in [("gfx1151", 60_342_134), ("gfx1201", 70_000_000)] {
            let advice = choose(&image, processor, version).unwrap_err().to_string();
            assert!(
                advice.contains(&format!("SLABHEAP_TARGETS={processor}")),
                "{advice}"
            );
        }
    }
}
