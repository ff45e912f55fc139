//! Checking that a program and an image agree on a kernel's parameters.

use bytemuck::{Zeroable, zeroed_vec};
use slabheap_device::Interface;
use slabheap_device::descriptor::{self, DESCRIPTOR_PREFIX, Head, Parameter, Scalar};

use crate::{Error, Module, Result};

impl Module {
    /// Refuses the kernel if its descriptor in the image is not the program's `interface`. Otherwise
    /// says whether both are of the same safe function.
    pub(crate) fn check_interface(
        &self,
        kernel: &'static str,
        interface: &Interface,
    ) -> Result<bool> {
        let (device, symbol) = (self.device(), [DESCRIPTOR_PREFIX, kernel].concat());
        let mut head = Head::zeroed();
        // SAFETY: the module is loaded and of this version, so the symbol is a `Descriptor`.
        let parameters = unsafe {
            let address = device.driver().find_variable(self.0.code.handle, &symbol)?;
            (device.side_queue()).copy(&raw mut head as u64, address, size_of::<Head>())?;
            let mut parameters: Vec<Parameter> = zeroed_vec(head.parameters as usize);
            let (to, bytes) = (parameters.as_mut_ptr() as u64, size_of_val(&*parameters));
            (device.side_queue()).copy(to, address + size_of::<Head>() as u64, bytes)?;
            parameters
        };
        let difference = difference(interface, head, &parameters);
        difference.map_or(
            Ok(interface.safe_id != 0 && interface.safe_id == head.safe_id),
            |difference| Err(Error::ParameterMismatch { kernel, difference }),
        )
    }
}

fn difference(program: &Interface, head: Head, image: &[Parameter]) -> Option<String> {
    let (ours, theirs) = (program.parameters.len(), image.len());
    if ours != theirs {
        return Some(format!(
            "the program passes {ours} parameters, and the image takes {theirs}"
        ));
    }
    let has_same_features = descriptor::hash(program.features) == head.features;
    let features = match has_same_features {
        true => String::new(),
        false => format!(
            ". The program has its crate's features [{}], and the image has others: enable them in \
             the Cargo.toml of the package that builds the image",
            program.features
        ),
    };
    let mut pairs = program.parameters.iter().zip(image).zip(1..);
    if let Some(((ours, theirs), n)) = pairs.clone().find(|((a, b), _)| !a.agrees_with(b)) {
        return Some(format!(
            "parameter {n} is {ours} in the program, and {theirs} in the image{features}"
        ));
    }
    // A feature can change a field's type and leave the size as it was.
    let (_, n) = pairs.find(|((it, _), _)| !has_same_features && it.scalar == Scalar::UNKNOWN)?;
    Some(format!("the fields of parameter {n} may differ{features}"))
}

#[cfg(test)]
mod tests {
    use slabheap_device::kernel;

    use super::*;

    #[derive(Clone, Copy)]
    #[allow(dead_code, reason = "only the layout matters")]
    struct Pair(f32, u32);

    macro_rules! kernels {
        ($($name:ident($($type:ty),*);)*) => { $(#[kernel] fn $name($(_: $type),*) {})* };
    }

    kernels! {
        single(f32);
        double(f64);
        integer(u32);
        signed(i32);
        singles(&[f32]);
        doubles(&[f64]);
        pair(u8, *mut Pair);
        pairs(u8, *mut [Pair; 2]);
    }

    #[test]
    fn each_difference_is_named() {
        macro_rules! compare {
            ($program:ident, $image:ident, $features:expr) => {{
                let program = $program.interface().unwrap();
                let head = Head {
                    features: descriptor::hash($features.unwrap_or(program.features)),
                    ..Head::zeroed()
                };
                difference(program, head, $image.interface().unwrap().parameters)
                    .unwrap_or_default()
            }};
        }
        for agreed in [
            compare!(pair, pair, None),
            compare!(integer, signed, None),
            compare!(singles, singles, Some("other")),
        ] {
            assert_eq!(agreed, "");
        }
        for (found, expected) in [
            (
                compare!(double, single, None),
                "1 is 8 bytes of f64 in the program, and 4 bytes of f32",
            ),
            (
                compare!(single, integer, None),
                "and 4 bytes of 32-bit integers in the image",
            ),
            (
                compare!(singles, doubles, Some("f64")),
                "a pointer to 8 bytes of f64 in the image. The",
            ),
            (
                compare!(pair, pairs, None),
                "2 is a pointer to 8 bytes aligned to 4 in the program",
            ),
            (
                compare!(pair, pair, Some("other")),
                "the fields of parameter 2 may differ",
            ),
            (
                compare!(pair, single, None),
                "passes 2 parameters, and the image takes 1",
            ),
        ] {
            assert!(found.contains(expected), "{found}");
        }
    }
}
