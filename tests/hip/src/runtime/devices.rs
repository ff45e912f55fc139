//! Devices, contexts and errors.

use std::ffi::{CString, c_char, c_int, c_uint};

use super::Error::InvalidValue;
use super::memory::TOTAL_MEMORY;
use super::{CURRENT_DEVICE, DEVICES, Handle, check_device, put, require};
use crate::interpreter::launch::{COMPUTE_UNITS, LOCAL_BYTES};

unsafe fn put_text(output: *mut u8, text: &str) {
    unsafe { output.copy_from(format!("{text}\0").as_ptr(), text.len() + 1) }
}

calls! {
    runtime;
    fn hipInit(flags: c_uint) { require(flags == 0, InvalidValue)? }
    fn hipRuntimeGetVersion(version: *mut c_int) { put(version, runtime.version)? }
    fn hipDrvGetErrorName(error: c_int, name: *mut *const c_char) {
        put(name, CString::new(format!("status {error}")).unwrap().into_raw())?
    }
    fn hipDrvGetErrorString(_: c_int, text: *mut *const c_char) {
        put(text, c"refused by the stand-in".as_ptr())?
    }

    fn hipGetDeviceCount(count: *mut c_int) { put(count, DEVICES)? }
    fn hipDeviceGet(device: *mut c_int, index: c_int) {
        check_device(index)?;
        put(device, index)?
    }
    fn hipDeviceGetName(name: *mut u8, len: c_int, device: c_int) {
        check_device(device)?;
        let text = format!("Interpreted {}", runtime.processor);
        require(text.len() < len as usize, InvalidValue)?;
        put_text(name, &text)
    }
    fn hipDeviceTotalMem(bytes: *mut usize, device: c_int) {
        check_device(device)?;
        put(bytes, TOTAL_MEMORY)?
    }
    fn hipGetDevicePropertiesR0600(properties: *mut u8, device: c_int) {
        check_device(device)?;
        properties.write_bytes(0, 1472);
        let modes = if runtime.processor.starts_with("gfx9") { ":sramecc+:xnack-" } else { "" };
        put_text(properties.add(1160), &format!("{}{modes}", runtime.processor))
    }
    fn hipDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int) {
        check_device(device)?;
        put(value, match attribute {
            // Concurrent managed access and managed memory.
            9 | 24 => runtime.has_hmm.into(),
            // Direct access from the host, pageable access, and the host's page tables.
            13 | 65 | 66 => 0,
            63 => COMPUTE_UNITS as c_int,
            // The local data share of a block.
            74 => LOCAL_BYTES as c_int,
            87 => if runtime.processor.starts_with("gfx9") { 64 } else { 32 },
            // Memory pools.
            88 => 1,
            _ => return Err(InvalidValue),
        })?
    }
    fn hipDeviceGetLimit(value: *mut usize, limit: c_int) {
        require(limit == 0, InvalidValue)?;
        put(value, runtime.stack_size)?
    }
    fn hipDeviceSetLimit(limit: c_int, value: usize) {
        require(limit == 0 && value <= (128 << 10) - 16, InvalidValue)?;
        runtime.stack_size = value
    }

    // A context is only another name for a device.
    fn hipDevicePrimaryCtxRetain(context: *mut Handle, device: c_int) {
        check_device(device)?;
        put(context, device as Handle + 1)?
    }
    fn hipDevicePrimaryCtxRelease(device: c_int) { check_device(device)? }
    fn hipCtxGetCurrent(context: *mut Handle) { put(context, CURRENT_DEVICE.get() as Handle + 1)? }
    fn hipCtxSetCurrent(context: Handle) {
        if context != 0 {
            CURRENT_DEVICE.set(context as c_int - 1)
        }
    }
}
