//! The operations of `slabheap_device::atomic::Atomic`. Rust can name neither their scope nor an
//! update of a float.

use slabheap_device::Operation;
use slabheap_device::atomic::Order;

use crate::Result;
use crate::llvm::{Module, Ordering};

/// Each with its name in an `atomicrmw`, if it is one.
const OPERATIONS: [(Operation, &str); 15] = [
    (Operation::Load, ""),
    (Operation::Store, ""),
    (Operation::CompareExchange, ""),
    (Operation::Swap, "xchg"),
    (Operation::Add, "add"),
    (Operation::And, "and"),
    (Operation::Or, "or"),
    (Operation::Xor, "xor"),
    (Operation::Min, "umin"),
    (Operation::Max, "umax"),
    (Operation::SignedMin, "min"),
    (Operation::SignedMax, "max"),
    (Operation::FloatAdd, "fadd"),
    (Operation::FloatMin, "fmin"),
    (Operation::FloatMax, "fmax"),
];

/// How one vendor spells them.
pub struct Dialect {
    /// The scope of one device.
    pub scope: &'static str,
    /// The metadata that lets an update be one instruction.
    pub hints: &'static str,
}

/// Defines and inlines the device crate's two functions. Each is a `switch`, of which a call with a
/// constant selector keeps one case.
pub fn define(module: &mut Module, dialect: &Dialect) -> Result<()> {
    let widths = [(32, "float"), (64, "double")];
    let definitions = widths.map(|(bits, float)| definition(bits, float, dialect));
    module.link_text(&(definitions.concat() + "!0 = !{}\n"))?;
    module.inline()
}

fn definition(bits: u32, float: &str, Dialect { scope, hints }: &Dialect) -> String {
    let (mut cases, mut blocks) = (String::new(), String::new());
    let orders = [
        Order::Relaxed,
        Order::Acquire,
        Order::Release,
        Order::AcqRel,
    ];
    for (operation, update) in OPERATIONS {
        for order in orders {
            let n = operation.selector(order);
            let [read, write, both] =
                [(true, false), (false, true), (true, true)].map(|(reads, writes)| {
                    Ordering::of(reads && order.acquires(), writes && order.releases())
                });
            let (word, scope) = (format!("i{bits}"), format!("syncscope(\"{scope}\")"));
            let align = format!("align {}", bits / 8);
            let code = match operation {
                Operation::Load => format!("%old{n} = load atomic {word}, ptr %at {scope} {read}, {align}"),
                Operation::Store => format!(
                    "store atomic {word} %operand, ptr %at {scope} {write}, {align}
                     %old{n} = add {word} 0, 0"
                ),
                Operation::CompareExchange => format!(
                    "%pair{n} = cmpxchg ptr %at, {word} %expected, {word} %operand {scope} {both} {read}, {align}
                     %old{n} = extractvalue {{ {word}, i1 }} %pair{n}, 0"
                ),
                _ => {
                    let number = if update.starts_with('f') { float } else { &word };
                    format!(
                        "%with{n} = bitcast {word} %operand to {number}
                         %was{n} = atomicrmw {update} ptr %at, {number} %with{n} {scope} {both}, {align}{hints}
                         %old{n} = bitcast {number} %was{n} to {word}"
                    )
                }
            };
            cases += &format!("i32 {n}, label %case{n}\n");
            blocks += &format!("case{n}:\n{code}\nret {word} %old{n}\n");
        }
    }
    format!(
        "define linkonce_odr i{bits} @slabheap_atomic{bits}(i32 %selector, ptr %at, i{bits} %operand, \
         i{bits} %expected) alwaysinline {{
           switch i32 %selector, label %never [{cases}]
           {blocks}
         never:
           unreachable
         }}\n"
    )
}
