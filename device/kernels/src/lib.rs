//! The kernels that the command and the tests launch.
#![no_std]
