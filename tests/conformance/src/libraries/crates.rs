//! Popular `no_std` crates. `spin` is among the tests of contention.

use alloc::string::String;
use alloc::vec::Vec;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng as _, SeedableRng};
use fastrand::Rng;
use glam::{Mat4, Quat, Vec3};
use sha2::{Digest, Sha256, Sha512};
use smallvec::SmallVec;

use super::strings::sentence;
use crate::draw::{bytes, random};
use crate::value::digest;
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[
    programs! { 32 => hashbrown, smallvec, sha2, chacha20, postcard, glam },
    operations! { (a: f64) =>
        libm::sqrt(a), libm::cbrt(a), libm::exp(a), libm::log(a), libm::sin(a), libm::tanh(a),
        (libm::floor(a), libm::round(a), libm::rint(a)), libm::frexp(a), ryu::Buffer::new().format(a),
    },
    operations! { (a: f32) =>
        libm::sqrtf(a), libm::expf(a), libm::log2f(a), libm::cosf(a), libm::erff(a),
        (libm::ceilf(a), libm::truncf(a)), ryu::Buffer::new().format(a),
    },
    operations! { (a: f64, b: f64) => libm::pow(a, b), libm::atan2(a, b), libm::hypot(a, b) },
    operations! { (a: f64, b: f64, c: f64) => libm::fma(a, b, c) },
    operations! { (a: f32, b: f32, c: f32) => libm::fmaf(a, b, c) },
    operations! { (a: i128) => itoa::Buffer::new().format(a), itoa::Buffer::new().format(a as u32) },
];

/// Its default hasher is seeded from addresses, so the order of its entries is left out.
fn hashbrown(rng: &mut Rng, trace: &mut Trace) {
    let mut map = hashbrown::HashMap::<(u8, String), u32>::new();
    for _ in 0..100 {
        let key = (rng.u8(..20), "x".repeat(9 * rng.usize(..4)));
        match rng.u8(..4) {
            0 => see!(trace, map.remove(&key)),
            _ => *map.entry(key).or_default() += 1,
        }
    }
    map.retain(|key, _| key.0 != 3);
    map.shrink_to_fit();
    see!(
        trace,
        map.len(),
        map.iter()
            .map(|entry| digest(&entry))
            .fold(0, u64::wrapping_add)
    );
}

fn smallvec(rng: &mut Rng, trace: &mut Trace) {
    let mut small = SmallVec::<u16, 6>::new();
    for _ in 0..rng.usize(1..14) {
        small.insert(rng.usize(..=small.len()), rng.u16(..));
    }
    see!(trace, small.spilled(), small[..]);
    small.truncate(rng.usize(..9));
    small.shrink_to_fit();
    see!(trace, small.spilled(), small[..]);
}

fn sha2(rng: &mut Rng, trace: &mut Trace) {
    let len = rng.usize(..300);
    let message = bytes(rng, len);
    see!(
        trace,
        Sha256::digest(&message)[..],
        Sha512::digest(&message)[..]
    );
}

fn chacha20(rng: &mut Rng, trace: &mut Trace) {
    let (mut chacha, mut filled) = (ChaCha20Rng::from_seed(random(rng)), [0; 301]);
    chacha.set_word_pos(rng.u128(..));
    chacha.fill_bytes(&mut filled);
    see!(trace, filled, chacha.next_u64());
}

/// With serde's own implementations: deriving would add its macros to each image's build.
fn postcard(rng: &mut Rng, trace: &mut Trace) {
    type Message = (i128, String, Vec<Option<(i16, bool)>>, Result<f64, char>);
    let list = (0..rng.u8(..9)).map(|_| rng.bool().then(|| (rng.i16(..), rng.bool())));
    let list = list.collect();
    let last = if rng.bool() {
        Ok(rng.f64())
    } else {
        Err(rng.char(..))
    };
    let message: Message = (rng.i128(..) >> rng.u8(..128), sentence(rng), list, last);
    let encoded = postcard::to_vec(&message).unwrap_or_default();
    let decode = |bytes| postcard::from_bytes::<Message>(bytes).ok();
    see! { trace,
        encoded, decode(&encoded) == Some(message), decode(&encoded[..encoded.len() / 2]).is_some(),
    }
}

fn glam(rng: &mut Rng, trace: &mut Trace) {
    let [axis, scale, point] = [(); 3].map(|()| Vec3::new(rng.f32(), rng.f32(), rng.f32()) + 0.1);
    let rotation = Quat::from_axis_angle(axis.normalize(), 6.0 * rng.f32());
    let transform = Mat4::from_scale_rotation_translation(scale, rotation, axis.cross(point));
    see! { trace,
        transform.inverse().to_cols_array(), transform.determinant(),
        transform.transform_point3(point).to_array(), axis.angle_between(point),
        rotation.slerp(Quat::IDENTITY, rng.f32()).to_array(),
    }
}
