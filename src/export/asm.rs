//! From a function in PTX to the text of an `asm` block.
//!
//! Operand 0 is the result, 1 is the address of the binding, and the parameters follow. Each has 64
//! bits.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use slabheap_device::runtime::BINDING_SYMBOL;

/// How an exported function's name starts.
const PREFIX: &str = "slabheap_";
/// The names of LLVM's registers, which would hide those that hold the operands.
const REGISTERS: [&str; 4] = ["p", "rs", "r", "rd"];
/// A load from the binding.
const LOAD: &str = r#"ld" slabheap_space ".u32"#;
const END: &str = "slabheap_end: }";

/// For each function that `ptx` exports, a macro that takes the state space of the binding.
pub fn macros(ptx: &str) -> Result<String> {
    // A register with the variable's name has its address, so no load need be renamed.
    let start = format!("{{ .reg .b64 {BINDING_SYMBOL}; mov.b64 {BINDING_SYMBOL}, %1;");
    let mut text = String::new();
    for function in ptx.split("\n.visible .func").skip(1) {
        let (head, rest) = function
            .split_once("\n{\n")
            .context("a function has no body")?;
        let Some((name, _)) = (head.split_once(PREFIX)).and_then(|(_, rest)| rest.split_once('('))
        else {
            continue;
        };
        let (body, _) = rest.split_once("\n}\n").context("a function has no end")?;
        let statements = statements(body, ptx).with_context(|| format!("cannot export {name}"))?;
        text += &format!("#define slabheap_ptx_{name}(slabheap_space) \\\n\"{start}\" \\\n");
        text.extend(statements.iter().map(|it| format!("\"{it}\\n\" \\\n")));
        text += &format!("\"{END}\"\n");
    }
    Ok(text)
}

fn statements(body: &str, ptx: &str) -> Result<Vec<String>> {
    let (mut statements, mut lines) = (Vec::<String>::new(), body.lines().map(str::trim));
    while let Some(line) = lines.next() {
        if line.starts_with("{ // callseq") {
            let call = Vec::from_iter(lines.by_ref().take_while(|it| !it.starts_with('}')));
            ensure_never_returns(&call, ptx)?;
            // What leads straight to a panic serves only its message.
            let is_straight = |it: &mut String| !it.ends_with(':') && !it.contains("bra ");
            while statements.pop_if(is_straight).is_some() {}
            statements.push("trap;".into());
        } else if !line.is_empty() && !line.starts_with('/') {
            statements.push(statement(line)?);
        }
    }
    Ok(load_at_each_use(statements))
}

/// LLVM loads the whole binding on entry. Unless it is in constant memory, `ptxas` would then keep
/// 30 registers for it. It never changes, so each use can load its own word.
fn load_at_each_use(statements: Vec<String>) -> Vec<String> {
    let instructions = statements.iter().flat_map(|it| it.split(';'));
    let mut writes = HashMap::<_, u32>::new();
    (instructions.flat_map(written)).for_each(|name| *writes.entry(name).or_default() += 1);
    let target = |statement| written(statement).next().filter(|name| writes[name] == 1);
    let loads = statements.iter().filter(|it| it.starts_with(LOAD));
    let loads = HashMap::<_, _>::from_iter(loads.filter_map(|it| Some((target(it)?, it))));
    let with_loads = |statement| {
        let needed = Vec::from_iter(registers(statement).filter_map(|it| loads.get(it).copied()));
        let is_load = needed.iter().any(|load| *load == statement);
        let all = needed.into_iter().map(String::as_str).chain([statement]);
        all.filter(move |_| !is_load).map(String::from)
    };
    statements
        .iter()
        .map(String::as_str)
        .flat_map(with_loads)
        .collect()
}

fn registers(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '$');
    words.filter(|word| word.starts_with("$r"))
}

/// Those in the first operand, which may be a vector. Of an address, that is too many.
fn written(instruction: &str) -> impl Iterator<Item = &str> {
    let instruction = instruction.trim_start_matches([' ', '{']);
    let first = instruction.split(',').next().unwrap_or_default();
    registers(match first.contains('{') {
        true => instruction.split('}').next().unwrap_or_default(),
        false => first,
    })
}

fn ensure_never_returns(call: &[&str], ptx: &str) -> Result<()> {
    let callee = call
        .iter()
        .find_map(|it| it.strip_prefix("call.uni ")?.split(',').next());
    let head = callee.and_then(|name| {
        ptx.split_once(&format!(" {name}"))?
            .1
            .split(['{', ';'])
            .next()
    });
    ensure!(
        head.is_some_and(|it| it.contains(".noreturn")),
        "it has a call: {call:?}"
    );
    Ok(())
}

fn statement(line: &str) -> Result<String> {
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    let line = rename_registers(&line).replace('"', "\\\"");
    let (opcode, operands) = line.split_once(' ').unwrap_or((&line, ""));
    let parameter = || -> Result<_> {
        let (to, from) = operands.split_once(", [").context("no address")?;
        let number = from.trim_end_matches("];").rsplit('_').next();
        Ok(format!(
            "{to}, %{};",
            number.unwrap_or_default().parse::<u32>()? + 2
        ))
    };
    Ok(match opcode {
        "ld.param.b64" => format!("mov.b64 {}", parameter()?),
        "ld.param.b32" => format!("cvt.u32.u64 {}", parameter()?),
        "st.param.b64" => format!("mov.b64 {}", operands.replace("[func_retval0]", "%0")),
        "ld.const.u32" if operands.contains(BINDING_SYMBOL) => {
            format!("{LOAD} {operands}")
        }
        _ if opcode.contains(".param") => bail!("a parameter is used as in `{line}`"),
        _ => line.replace("ret;", "bra slabheap_end;"),
    })
}

/// Also escapes the special registers.
fn rename_registers(line: &str) -> String {
    let mut parts = line.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |line, part| {
        let name = part.split(|c: char| c.is_ascii_digit() || c == '<').next();
        let is_llvms = name.is_some_and(|name| REGISTERS.contains(&name));
        line + if is_llvms { "$" } else { "%%" } + part
    })
}

#[cfg(test)]
mod tests {
    const PANIC: &str =
        "\n.func fail(\n)\n.noreturn\n{\n\ttrap;\n}\n.func other(\n)\n{\n\tret;\n}\n";

    fn exported(body: &str) -> anyhow::Result<String> {
        let ptx = format!("{PANIC}.visible .func slabheap_f(\n)\n{{\n{body}\n}}\n");
        let text = super::macros(&ptx)?;
        let lines = text
            .lines()
            .skip(2)
            .filter_map(|it| it.strip_suffix("\\n\" \\"));
        Ok(Vec::from_iter(lines.map(|it| &it[1..])).join("\n"))
    }

    #[test]
    fn operands_take_the_place_of_parameters() {
        let body =
            "\t.reg .b64 \t%rd<3>;\n\tld.param.b64 \t%rd1, [slabheap_f_param_1];\n\t// a note
            mov.u32 %r2, %laneid;\n
            st.param.b64 [func_retval0], %rd1;\n @%p1 ret;";
        let expected = ".reg .b64 $rd<3>;\nmov.b64 $rd1, %3;\nmov.u32 $r2, %%laneid;
mov.b64 %0, $rd1;\n@$p1 bra slabheap_end;";
        assert_eq!(exported(body).unwrap(), expected);
    }

    #[test]
    fn a_word_of_the_binding_is_loaded_at_each_use_unless_its_register_is_reused() {
        let load = |n| format!("ld.const.u32 %r{n}, [slabheap_binding+{n}];\n");
        let body = [1, 2].map(load).concat()
            + "mov.b64 {_, %r2}, 0;\nadd.s32 %r3, %r1, %r2;\nnot.b32 %r10, %r1;";
        let load = |n| format!("{} $r{n}, [slabheap_binding+{n}];\n", super::LOAD);
        let expected = [
            load(2),
            "mov.b64 {_, $r2}, 0;\n".into(),
            load(1),
            "add.s32 $r3, $r1, $r2;\n".into(),
            load(1),
        ];
        assert_eq!(
            exported(&body).unwrap(),
            expected.concat() + "not.b32 $r10, $r1;"
        );
    }

    #[test]
    fn a_panic_is_a_trap_and_any_other_call_is_refused() {
        let calling = |name| {
            format!(
                "L:\nmov.b64 %rd1, text;\n{{ // callseq 0\ncall.uni {name}, ();\n}} // callseq 0"
            )
        };
        assert_eq!(exported(&calling("fail")).unwrap(), "L:\ntrap;");
        assert!(exported(&calling("other")).is_err());
    }
}
