//! Parameters of every shape arrive as they were passed, or are refused.

use std::array;
use std::num::NonZeroU16;

use slabheap::{Error, Space};
use slabheap_test_kernels::parameters::{Aligned, Packed, echo, halve, pick};

use crate::{on_each_device, run};

#[test]
fn any_alignment_and_layout_arrives() {
    on_each_device(|device, image| {
        let mut out = device.buffer::<u64>(Space::Device, 12)?;
        let (aligned, wide, niche) = (Aligned([2, 0, 3]), 6 << 64 | 5_u128, NonZeroU16::new(10));
        let (pair, packed, odd) = ((7_u8, 8.0_f32), Packed(0, 9), [0_u8, 0, 11]);
        let arguments = (
            true, aligned, 4_u8, wide, pair, packed, niche, odd, &mut out,
        );
        run(&device.load(image)?, echo, (1, 1), arguments)?;
        assert_eq!(out.to_vec()?, [1, 2, 3, 0, 4, 5, 6, 7, 8, 9, 10, 11]);
        Ok(())
    });
}

#[test]
fn the_most_bytes_arrive() {
    on_each_device(|device, image| {
        let (module, mut out) = (device.load(image)?, device.buffer(Space::Device, 1)?);
        let numbers: [u32; 1021] = array::from_fn(|index| 3 * index as u32 + 1);
        for index in [0, 33, 1020] {
            run(&module, pick, (1, 1), (numbers, index, &mut out))?;
            assert_eq!(out.to_vec()?, [3 * index + 1]);
        }
        Ok(())
    });
}

#[test]
fn a_type_that_differs_on_the_two_sides_is_refused() {
    on_each_device(|device, image| {
        let error = device.load(image)?.kernel(halve).unwrap_err();
        assert!(
            matches!(
                error,
                Error::ParameterMismatch {
                    kernel: "halve",
                    ..
                }
            ),
            "{error}"
        );
        let expected =
            "parameter 1 is 8 bytes of f64 in the program, and 4 bytes of f32 in the image";
        assert!(error.to_string().ends_with(expected), "{error}");
        Ok(())
    });
}
