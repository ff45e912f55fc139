//! Calls: arguments and results of every shape, `dyn`, closures, recursion and futures.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::any::Any;
use core::cell::{Cell, RefCell};
use core::hint::black_box;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker};

use fastrand::Rng;

use crate::draw::random;
use crate::kind::Plain;
use crate::value::Value;
use crate::{Case, Trace};

pub const CASES: &[&[Case]] = &[programs! { 64 =>
    by_value::<i8>, by_value::<u16>, by_value::<i128>, by_value::<[u8; 3]>, by_value::<[u8; 5]>,
    by_value::<[i16; 3]>, by_value::<[u8; 7]>, by_value::<[u8; 11]>, by_value::<[u32; 3]>,
    by_value::<[u64; 2]>, by_value::<[u8; 17]>, by_value::<[u128; 3]>, by_value::<[u32; 100]>,
    pairs, many_arguments, trait_objects, unsized_values, closures, recursion, drop_order, loops,
    futures,
}];

/// The Rust and C conventions, directly and through a pointer. The callee changes its own copy.
fn by_value<T: Plain + Value>(rng: &mut Rng, trace: &mut Trace) {
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct Wrapped<T>(T);
    #[inline(never)]
    fn rust<T: Plain>(mut a: T, at: u8, b: T) -> T {
        let at = usize::from(at) % size_of::<T>();
        bytemuck::bytes_of_mut(&mut a)[at] ^= bytemuck::bytes_of(&b)[size_of::<T>() - 1 - at];
        a
    }
    #[inline(never)]
    extern "C" fn c<T: Plain>(a: Wrapped<T>, at: u8, b: Wrapped<T>) -> Wrapped<T> {
        Wrapped(rust(b.0, at, a.0))
    }
    let (a, b, at) = (random::<T>(rng), random::<T>(rng), rng.u8(..));
    see! { trace,
        rust(a, at, b),
        black_box(rust as fn(T, u8, T) -> T)(b, at, a),
        c(Wrapped(a), at, Wrapped(b)).0,
        black_box(c as extern "C" fn(Wrapped<T>, u8, Wrapped<T>) -> Wrapped<T>)(Wrapped(b), at, Wrapped(a)).0,
        (a, b),
    }
}

/// rustc passes two scalars in registers, and C structs by their fields' types.
fn pairs(rng: &mut Rng, trace: &mut Trace) {
    fn swapped<A, B>(pair: (A, B)) -> (B, A) {
        black_box((|(a, b)| (b, a)) as fn((A, B)) -> (B, A))(pair)
    }
    #[repr(C)]
    struct Mixed(i8, f64, bool, i16, f32);
    extern "C" fn negated(Mixed(a, b, c, d, e): Mixed) -> Mixed {
        Mixed(!a, -b, !c, !d, -e)
    }
    let mixed = Mixed(rng.i8(..), rng.f64(), rng.bool(), rng.i16(..), rng.f32());
    let Mixed(a, b, c, d, e) = black_box(negated as extern "C" fn(_) -> _)(mixed);
    see! { trace,
        (a, b, c), (d, e), swapped((a, c)), swapped((e, d)), swapped((c, rng.u128(..))),
        swapped((b, a)), swapped((c, !c)), swapped(("text", a)),
    }
}

/// More than fit in registers, and narrow ones that the callee extends.
fn many_arguments(rng: &mut Rng, trace: &mut Trace) {
    macro_rules! call {
        ($($name:ident: $type:ty),*) => {{
            #[allow(clippy::too_many_arguments)]
            fn callee($($name: $type,)* trace: &mut Trace) {
                see!(trace, $($name as i128),*);
            }
            black_box(callee as fn($($type,)* &mut Trace))($(rng.i64(..) as $type,)* trace);
        }};
    }
    call! {
        a: i8, b: u128, c: u8, d: f32, e: i16, f: i128, g: u16, h: f64, i: i128, j: i8, k: u128,
        l: i32, m: i128, n: u8, o: i64, p: i16, q: u128, r: i8
    }
}

trait Named: Any {
    fn name(&self) -> &'static str;
}

trait Weighed {
    fn weight(&self) -> u64 {
        size_of_val(self) as u64
    }
}

trait Animal: Named + Weighed {
    fn feed(&mut self, food: u8) -> f32;
    fn into_bytes(self: Box<Self>) -> Vec<u8>;
}

impl<T: Plain> Named for T {
    fn name(&self) -> &'static str {
        core::any::type_name::<T>()
    }
}

impl<T: Plain> Weighed for T {}

impl<T: Plain> Animal for T {
    fn feed(&mut self, food: u8) -> f32 {
        bytemuck::bytes_of_mut(self).fill(food);
        f32::from(food) / (1 + size_of::<T>()) as f32
    }

    fn into_bytes(self: Box<Self>) -> Vec<u8> {
        bytemuck::bytes_of(&*self).into()
    }
}

/// The threads of a warp call different functions.
fn trait_objects(rng: &mut Rng, trace: &mut Trace) {
    let mut animal: Box<dyn Animal> = black_box(match rng.u8(..4) {
        0 => Box::new(rng.u8(..)),
        1 => Box::new(rng.u64(..)),
        2 => Box::new([0_u32; 0]),
        _ => Box::new(random::<[u16; 9]>(rng)),
    });
    let (named, weighed, any): (&dyn Named, &dyn Weighed, &dyn Any) =
        (&*animal, &*animal, &*animal);
    see! { trace,
        black_box(named).name(), black_box(weighed).weight(), align_of_val(weighed),
        black_box(any).is::<u8>(), any.downcast_ref::<u64>(), animal.feed(rng.u8(..)),
    }
    if rng.bool() {
        see!(trace, animal.into_bytes());
    } else {
        see!(
            trace,
            (animal as Box<dyn Any>)
                .downcast::<[u16; 9]>()
                .ok()
                .map(|array| *array)
        );
    }
}

/// The offset of the last field comes from the vtable.
fn unsized_values(rng: &mut Rng, trace: &mut Trace) {
    #[repr(align(64))]
    struct Aligned(u32);
    struct Tailed<T: ?Sized>(u8, T);
    let object: Rc<Tailed<dyn Any>> = black_box(match rng.bool() {
        true => Rc::new(Tailed(1, rng.u16(..))),
        false => Rc::new(Tailed(2, Aligned(rng.u32(..)))),
    });
    let array = Tailed(3, [rng.u32(..), 4, 5]);
    let slice = black_box::<&Tailed<[u32]>>(&array);
    see! { trace,
        object.0, object.1.downcast_ref::<u16>(), object.1.downcast_ref().map(|&Aligned(n)| n),
        size_of_val(&*object), slice.0, slice.1,
    }
}

fn closures(rng: &mut Rng, trace: &mut Trace) {
    let (calls, table) = (Cell::new(0_u32), random::<[u32; 20]>(rng));
    let mut composed: Box<dyn FnMut(u32) -> u32> = Box::new(|n| n);
    for _ in 0..rng.u32(..6) {
        let (mut state, calls) = (rng.u32(..), &calls);
        composed = match rng.bool() {
            true => Box::new(move |n| table[composed(n) as usize % 20]),
            false => Box::new(move |n| {
                calls.update(|calls| calls + 1);
                state = state.rotate_left(5) ^ composed(n);
                state
            }),
        };
    }
    see!(trace, composed(1), composed(1));
    let once: Box<dyn FnOnce(u32) -> u32> = black_box(Box::new(move |n| !composed(n)));
    see!(trace, once(2), calls.get());
}

/// Shallow, but to another depth in each thread.
fn recursion(rng: &mut Rng, trace: &mut Trace) {
    fn fibonacci(n: u32) -> u64 {
        if n < 2 {
            n.into()
        } else {
            fibonacci(n - 1) + fibonacci(n - 2)
        }
    }
    /// Each frame lends its array to the next.
    fn ping(depth: u32, outer: &mut [u32; 4]) -> u32 {
        let mut inner = outer.map(|n| n.rotate_left(depth));
        outer[depth as usize % 4] ^= if depth == 0 {
            1
        } else {
            pong(depth - 1, &mut inner)
        };
        inner[outer[0] as usize % 4]
    }
    #[inline(never)]
    fn pong(depth: u32, outer: &mut [u32; 4]) -> u32 {
        ping(depth, outer).wrapping_mul(3) ^ outer[1]
    }
    let mut array = random(rng);
    see!(
        trace,
        fibonacci(rng.u32(..11)),
        ping(rng.u32(..8), &mut array),
        array
    );
}

fn drop_order(rng: &mut Rng, trace: &mut Trace) {
    struct Noisy<'a>(u8, &'a RefCell<Vec<u8>>);
    impl Drop for Noisy<'_> {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0);
        }
    }
    let log = RefCell::default();
    let mut scope = || {
        let (first, pair) = (Noisy(1, &log), (Noisy(2, &log), Noisy(3, &log)));
        if rng.bool() {
            drop(pair.1);
        }
        let mut rest = (4..8)
            .map(|id| Noisy(id, &log))
            .collect::<Vec<_>>()
            .into_iter();
        let taken = rest.nth(rng.usize(..6))?;
        Some(if rng.bool() { first } else { taken })
    };
    see!(trace, scope().map(|kept| kept.0), log.take());
}

/// Threads leave nested loops at different turns and by different ways.
fn loops(rng: &mut Rng, trace: &mut Trace) {
    let (mut state, mut turns) = (rng.u32(..), 0_u32);
    let way = 'outer: loop {
        for inner in 0..state % 7 {
            turns += 1;
            state = state.wrapping_mul(0x0101_0107).rotate_left(9) ^ inner;
            match state % 23 {
                0 => break 'outer inner,
                1..4 => continue 'outer,
                4..7 => break,
                7 => return see!(trace, state, turns),
                _ => {}
            }
        }
        state = state.wrapping_add(turns | 1);
        turns += 1;
        if turns > 50 {
            break u32::MAX;
        }
    };
    see!(trace, way, state, turns);
}

/// A future's state refers to itself, and resuming it jumps into the middle of its loops.
fn futures(rng: &mut Rng, trace: &mut Trace) {
    async fn later(mut polls: u8, value: &mut u64) -> u64 {
        core::future::poll_fn(|context| {
            context.waker().wake_by_ref();
            *value = value.rotate_left(7) ^ u64::from(polls);
            polls = polls.wrapping_sub(1);
            if polls == u8::MAX {
                Poll::Ready(*value)
            } else {
                Poll::Pending
            }
        })
        .await
    }
    fn finish(mut future: Pin<&mut dyn Future<Output = u64>>) -> Option<(u32, u64)> {
        let mut context = Context::from_waker(black_box(Waker::noop()));
        (0..1000).find_map(|polls| match future.as_mut().poll(&mut context) {
            Poll::Ready(value) => Some((polls, value)),
            Poll::Pending => None,
        })
    }
    let mut locals = random::<[u64; 4]>(rng);
    let future = pin!(async move {
        let mut sum = 0_u64;
        for local in &mut locals {
            while later(rng.u8(..3), local).await % 3 == 0 {
                sum ^= Box::pin(later(1, &mut rng.u64(..))).await;
            }
            sum = sum.wrapping_add(*local);
        }
        sum
    });
    see!(trace, finish(black_box(future)));
}
