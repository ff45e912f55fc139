//! Instructions on narrow integers that `ptxas` gets wrong. LLVM chooses them last of all, so they
//! are replaced in the text. The replacements cost nothing once assembled.

pub fn mend(ptx: &str) -> String {
    let mended = |line: &str| {
        let (opcode, operands) = line
            .trim()
            .strip_suffix(';')?
            .split_once(char::is_whitespace)?;
        negation(opcode, operands.trim()).or_else(|| store(opcode, operands.trim()))
    };
    let lines = ptx
        .lines()
        .map(|line| mended(line).unwrap_or_else(|| line.into()) + "\n");
    lines.collect()
}

/// It widens the operand and not the result, so `-i16::MIN` comes out positive.
fn negation(opcode: &str, operands: &str) -> Option<String> {
    let operands = Vec::from_iter(operands.split(", "));
    Some(match (opcode, &operands[..]) {
        ("neg.s16", [to, value]) => format!("\tmul.lo.s16 {to}, {value}, -1;"),
        // It may find out that the first is 0.
        ("sub.s16", [to, first, second]) => format!("\tmad.lo.s16 {to}, {second}, -1, {first};"),
        ("abs.s16", [to, value]) => format!(
            "\t{{ .reg .b32 wide; cvt.s32.s16 wide, {value}; abs.s32 wide, wide; cvt.u16.u32 {to}, wide; }}"
        ),
        _ => return None,
    })
}

/// A store of the low bits of a register that holds a float stores the float's value instead.
fn store(opcode: &str, operands: &str) -> Option<String> {
    let (_, kind) = opcode
        .starts_with("st.")
        .then(|| opcode.rsplit_once('.'))??;
    let stored: u32 = kind.strip_prefix('b')?.parse().ok()?;
    let (address, values) = operands.split_once("], ")?;
    let narrow = stored.max(16);
    let (mut conversions, mut sources) = (String::new(), Vec::new());
    for (value, n) in values.trim_matches(['{', '}']).split(", ").zip(0..) {
        let bits = match value.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "%rd" => 64,
            "%r" => 32,
            _ => 0,
        };
        if bits > narrow {
            conversions +=
                &format!(".reg .b{narrow} low{n}; cvt.u{narrow}.u{bits} low{n}, {value}; ");
            sources.push(format!("low{n}"));
        } else {
            sources.push(value.into());
        }
    }
    let sources = match &sources[..] {
        [one] => one.clone(),
        several => format!("{{{}}}", several.join(", ")),
    };
    (!conversions.is_empty())
        .then(|| format!("\t{{ {conversions}{opcode} {address}], {sources}; }}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_store_that_narrows_is_changed() {
        for line in [
            "\tst.b32 \t[%rd1], %r2;",
            "\tst.local.b8 \t[%rd1+1], %rs2;",
            "\tst.b8 \t[%rd1], 7;",
        ] {
            assert_eq!(super::mend(line), format!("{line}\n"));
        }
        assert_eq!(
            super::mend("\tst.b8 \t[%rd2+11], %r5;"),
            "\t{ .reg .b16 low0; cvt.u16.u32 low0, %r5; st.b8 [%rd2+11], low0; }\n"
        );
        assert_eq!(
            super::mend("\tst.global.v2.b32 \t[%rd1+8], {%r2, %rd3};"),
            "\t{ .reg .b32 low1; cvt.u32.u64 low1, %rd3; st.global.v2.b32 [%rd1+8], {%r2, low1}; }\n"
        );
    }
}
