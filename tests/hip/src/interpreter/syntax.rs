//! The text of an instruction, with each generation's spelling reduced to one.

use anyhow::{Context, Result, bail};

use super::memory::{LOCAL_APERTURE, PRIVATE_APERTURE};
use super::wave::{EXEC, TTMP, VCC};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The first register, and how many.
    Scalar(usize, usize),
    Vector(usize, usize),
    Constant(u64),
    /// `off` or `null`: reads as 0, and discards what is written.
    Nowhere,
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub place: Place,
    /// The first bit and the number of bits, if only part of a register is meant.
    pub part: Option<(u64, u64)>,
    pub extends_sign: bool,
    /// Whether writing a part clears the rest of the register.
    pub pads: bool,
    /// The sign bit of a float, if its absolute value is meant.
    pub cleared: u64,
    /// The same, if it is then negated.
    pub flipped: u64,
}

impl From<Place> for Operand {
    fn from(place: Place) -> Self {
        Self {
            place,
            part: None,
            extends_sign: false,
            pads: false,
            cleared: 0,
            flipped: 0,
        }
    }
}

#[derive(Clone)]
pub struct Syntax {
    pub name: String,
    pub operands: Vec<Operand>,
    pub offsets: [i64; 2],
    pub clamps: bool,
    /// For the low and the high half of a packed result: which half of each source it takes.
    pub halves: [[bool; 4]; 2],
    /// The same, for whether it negates that.
    pub negates: [[bool; 4]; 2],
    /// What `hwreg(..)`, `sendmsg(..)` or `swizzle(..)` holds.
    pub special: String,
    /// For each lane of a row, the one whose first source it takes.
    pub row_sources: Option<[usize; 16]>,
}

/// Pieces of names, and what replaces them.
const SPELLINGS: &[(&str, &str)] = &[
    ("_e32", ""),
    ("_e64", ""),
    ("_sdwa", ""),
    ("_dpp", ""),
    ("v_dual_", "v_"),
    ("_nc_", "_"),
    ("_not1", "n2"),
    ("s_add_co_ci_", "s_addc_"),
    ("s_sub_co_ci_", "s_subb_"),
    ("s_add_co_", "s_add_"),
    ("s_sub_co_", "s_sub_"),
    ("s_addk_co_", "s_addk_"),
    ("v_addc_co", "v_add_co_ci"),
    ("v_subb_co", "v_sub_co_ci"),
    ("v_subbrev_co", "v_subrev_co_ci"),
    ("v_mad_co_", "v_mad_"),
    ("_ff1_", "_ctz_"),
    ("_ffbl_b32", "_ctz_i32_b32"),
    ("_ffbh_i32", "_cls_i32"),
    ("_ffbh_u32", "_clz_i32_u32"),
    ("_flbit_i32_b", "_clz_i32_u"),
    ("ds_read", "ds_load"),
    ("ds_write", "ds_store"),
    ("ds_wrxchg", "ds_swap"),
    ("ds_storexchg", "ds_swap"),
    ("load2", "load_2addr"),
    ("store2", "store_2addr"),
];

/// Modifiers that concern only caches, or that the operands imply.
const WITHOUT_EFFECT: &[&str] = &[
    "glc", "slc", "dlc", "sc0", "sc1", "nt", "scope:", "th:", "offen",
];

/// Instructions that wait, flush or hint, and whose operands are in languages of their own.
const NO_OPERATIONS: &[&str] = &[
    "s_nop",
    "s_wait",
    "s_delay_alu",
    "s_clause",
    "s_set_inst_prefetch",
    "s_setprio",
    "v_nop",
    "buffer_inv",
    "buffer_wb",
    "buffer_gl",
    "global_inv",
    "global_wb",
    "s_barrier_signal",
];

impl Syntax {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, mut rest) = text.split_once(' ').unwrap_or((text, ""));
        let mut syntax = Self {
            name: SPELLINGS
                .iter()
                .fold(name.into(), |name, (from, to)| name.replace(from, to)),
            operands: Vec::new(),
            offsets: [0; 2],
            clamps: false,
            halves: [[false; 4], [true; 4]],
            negates: [[false; 4]; 2],
            special: String::new(),
            row_sources: None,
        };
        if NO_OPERATIONS.iter().any(|start| name.starts_with(start)) {
            (syntax.name, rest) = ("s_nop".into(), "");
        }
        if let Some((before, special)) = ["hwreg(", "sendmsg(", "offset:swizzle("]
            .iter()
            .find_map(|it| rest.split_once(it))
        {
            (rest, syntax.special) = (before, special.trim_end_matches(')').into());
        }
        for word in rest.split(' ').map(|word| word.trim_end_matches(',')) {
            if !word.is_empty() && !WITHOUT_EFFECT.iter().any(|start| word.starts_with(start)) {
                syntax
                    .take(word)
                    .with_context(|| format!("unknown operand `{word}`"))?;
            }
        }
        Ok(syntax)
    }

    fn take(&mut self, word: &str) -> Result<()> {
        // A carry comes between the destination and the sources.
        let first_source = 1 + usize::from(self.name.contains("_co_"));
        match word.split_once(':').unwrap_or((word, "")) {
            ("clamp", _) => self.clamps = true,
            ("offset" | "offset0", number) => self.offsets[0] = integer(number)?,
            ("offset1", number) => self.offsets[1] = integer(number)?,
            ("op_sel", list) => self.halves[0] = flags(list),
            ("op_sel_hi", list) => self.halves[1] = flags(list),
            ("neg_lo", list) => self.negates[0] = flags(list),
            ("neg_hi", list) => self.negates[1] = flags(list),
            ("dst_sel", part) => self.operands[0].part = selection(part)?,
            ("dst_unused", "UNUSED_PAD") => self.operands[0].pads = true,
            ("dst_unused", "UNUSED_PRESERVE") => {}
            ("src0_sel", part) => self.operands[first_source].part = selection(part)?,
            ("src1_sel", part) => self.operands[first_source + 1].part = selection(part)?,
            ("row_mask" | "bank_mask", "0xf") | ("bound_ctrl", "1") => {}
            (control, argument) if let Some(sources) = super::dpp::sources(control, argument) => {
                self.row_sources = Some(sources);
            }
            _ => {
                // The last source of these two is an integer.
                let is_mixed = self.name.contains("ldexp") || self.name.contains("class");
                let is_integer =
                    is_mixed && self.operands.len() >= 2 - usize::from(self.name.contains("cmpx"));
                self.operands
                    .push(operand(word, if is_integer { "i32" } else { &self.name })?);
            }
        }
        Ok(())
    }
}

/// As in `[0,1,1]`.
fn flags(list: &str) -> [bool; 4] {
    let mut digits = list.matches(['0', '1']);
    [(); 4].map(|()| digits.next() == Some("1"))
}

fn selection(name: &str) -> Result<Option<(u64, u64)>> {
    Ok(match name.split_once('_') {
        Some(("BYTE", index)) => Some((8 * index.parse::<u64>()?, 8)),
        Some((_, index)) => Some((16 * index.parse::<u64>()?, 16)),
        None => None,
    })
}

fn integer(text: &str) -> Result<i64> {
    Ok(match (text.strip_prefix('-'), text.strip_prefix("0x")) {
        (Some(magnitude), _) => -integer(magnitude)?,
        (_, Some(digits)) => u64::from_str_radix(digits, 16)? as i64,
        _ => text.parse()?,
    })
}

fn operand(word: &str, instruction: &str) -> Result<Operand> {
    let wide = instruction.ends_with("64");
    let sign = if wide { 1 << 63 } else { 1 << 31 };
    let within = |start, end| word.strip_prefix(start)?.strip_suffix(end);
    Ok(
        if let Ok(number) = integer(within("lit(", ")").unwrap_or(word)) {
            // A literal has 32 bits, which are the upper half of a double.
            let is_half = instruction.ends_with("f64") && word.contains("0x");
            Place::Constant((number as u64) << if is_half { 32 } else { 0 }).into()
        } else if let Ok(number) = word.parse::<f64>() {
            let bits = if wide {
                number.to_bits()
            } else {
                (number as f32).to_bits().into()
            };
            Place::Constant(bits).into()
        } else if let Some(inner) = within("-", "").or(within("neg(", ")")) {
            Operand {
                flipped: sign,
                ..operand(inner, instruction)?
            }
        } else if let Some(inner) = within("|", "|") {
            Operand {
                cleared: sign,
                ..operand(inner, instruction)?
            }
        } else if let Some(inner) = within("sext(", ")") {
            Operand {
                extends_sign: true,
                ..operand(inner, instruction)?
            }
        } else if let Some((inner, half)) = word.split_once('.') {
            Operand {
                part: Some((if half == "h" { 16 } else { 0 }, 16)),
                ..operand(inner, instruction)?
            }
        } else {
            register(word)?.into()
        },
    )
}

fn register(word: &str) -> Result<Place> {
    let (file, numbers) = word.split_at(
        word.find(|c: char| c == '[' || c.is_ascii_digit())
            .unwrap_or(word.len()),
    );
    let named = |first| match file.rsplit('_').next() {
        Some("lo") => Place::Scalar(first, 1),
        Some("hi") => Place::Scalar(first + 1, 1),
        _ => Place::Scalar(first, 2),
    };
    let numbered = |place: fn(usize, usize) -> Place, base: usize| {
        let numbers = numbers.trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let (first, last): (usize, usize) = (first.parse()?, last.parse()?);
        anyhow::Ok(place(base + first, last - first + 1))
    };
    Ok(match file {
        "s" => numbered(Place::Scalar, 0)?,
        "ttmp" => numbered(Place::Scalar, TTMP)?,
        "v" => numbered(Place::Vector, 0)?,
        "m" => Place::Scalar(124, 1),
        "vcc" | "vcc_lo" | "vcc_hi" => named(VCC),
        "exec" | "exec_lo" | "exec_hi" => named(EXEC),
        "flat_scratch_lo" | "flat_scratch_hi" => named(102),
        "src_private_base" => Place::Constant(PRIVATE_APERTURE),
        "src_shared_base" => Place::Constant(LOCAL_APERTURE),
        "off" | "null" => Place::Nowhere,
        _ => bail!("no such register"),
    })
}
