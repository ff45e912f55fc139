//! What runs inside a kernel.
#![no_std]
