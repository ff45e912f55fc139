//! What CUDA does its own way.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

use super::api::call;
use super::api::table::{CudaCalls, cuda};
use super::{Gpu, call_in_context, text_before_nul};
use crate::driver::Handle;
use crate::{AddressInfo, Error, Image, Owner, Result};

const TYPE_UNREGISTERED: c_uint = 0;

impl Gpu {
    /// Has the driver compile the image's PTX.
    pub(super) fn load_ptx(&self, image: &Image) -> Result<Handle> {
        let ptx = [&image.chosen_ptx().ok_or(Error::NoGpuCode)?, "\0"].concat();
        let mut log = vec![0u8; 16 << 10];
        let mut options = [
            cuda::JIT_ERROR_LOG_BUFFER,
            cuda::JIT_ERROR_LOG_BUFFER_SIZE,
            cuda::JIT_LINE_INFO,
        ];
        let mut values = [
            log.as_mut_ptr().cast(),
            ptr::without_provenance_mut(log.len()),
            ptr::without_provenance_mut(image.has_ptx_lines().into()),
        ];
        let mut module = Handle::default();
        // SAFETY: the text ends in NUL, each option has its value, and the log's size goes with it.
        unsafe {
            call_in_context!(
                self,
                module_load(
                    &mut module,
                    ptx.as_ptr().cast(),
                    options.len() as c_uint,
                    options.as_mut_ptr(),
                    values.as_mut_ptr()
                )
            )
        }
        .map_err(|cause| Error::Compile {
            cause: Box::new(cause),
            log: text_before_nul(&log),
        })?;
        Ok(module)
    }

    /// The addresses by which the device and the host reach `address`.
    pub(super) fn cuda_aliases(&self, calls: &CudaCalls, address: u64) -> Result<[u64; 2]> {
        let mut aliases = [0u64; 2];
        let mut attributes = [cuda::DEVICE_POINTER, cuda::HOST_POINTER];
        let mut outputs = aliases.each_mut().map(|alias| ptr::from_mut(alias).cast());
        // SAFETY: each output is a local of a pointer's size.
        unsafe {
            call_in_context!(
                self,
                calls.pointer_attributes(2, attributes.as_mut_ptr(), outputs.as_mut_ptr(), address)
            )
        }?;
        Ok(aliases)
    }

    pub(super) fn cuda_address_info(&self, calls: &CudaCalls, address: u64) -> Result<AddressInfo> {
        let (mut memory_type, mut managed, mut device) =
            (TYPE_UNREGISTERED, 0 as c_uint, 0 as c_int);
        let (mut start, mut size) = (0u64, 0u64);
        let mut attributes = [
            cuda::MEMORY_TYPE,
            cuda::IS_MANAGED,
            cuda::DEVICE_ORDINAL,
            cuda::RANGE_START,
            cuda::RANGE_SIZE,
        ];
        let mut outputs: [*mut c_void; _] = [
            (&raw mut memory_type).cast(),
            (&raw mut managed).cast(),
            (&raw mut device).cast(),
            (&raw mut start).cast(),
            (&raw mut size).cast(),
        ];
        // SAFETY: each output is a local of its attribute's size. This plural form accepts any address.
        unsafe {
            call_in_context!(
                self,
                calls.pointer_attributes(5, attributes.as_mut_ptr(), outputs.as_mut_ptr(), address)
            )
        }?;
        let owner = Owner {
            device: device as usize,
            allocation: start..start + size,
        };
        Ok(match memory_type {
            TYPE_UNREGISTERED => AddressInfo::Unregistered,
            _ if managed != 0 => AddressInfo::Managed(owner),
            cuda::TYPE_HOST => AddressInfo::Pinned(owner),
            _ => AddressInfo::Device(owner),
        })
    }
}
