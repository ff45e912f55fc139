//! Edits to the PTX that rustc cannot be asked for.

/// `#[kernel(max_registers = N)]` exports a variable named `{MARKER}{N}_{kernel}`.
const MARKER: &str = "slabheap_max_registers_";

/// Replaces each marker with a `.maxnreg` directive on its kernel.
pub(crate) fn apply_register_limits(ptx: &str) -> String {
    let limits: Vec<(&str, &str)> = ptx.lines().filter_map(register_limit).collect();
    let mut edited = String::with_capacity(ptx.len());
    let mut pending = None;
    for line in ptx.lines().filter(|line| !line.contains(MARKER)) {
        if let Some((name, _)) = line
            .split_once(".entry ")
            .and_then(|(_, e)| e.split_once('('))
        {
            pending = limits.iter().find(|(_, kernel)| *kernel == name);
        }
        if let Some((limit, _)) = pending.take_if(|_| line == "{") {
            edited += &format!(".maxnreg {limit}\n");
        }
        edited.extend([line, "\n"]);
    }
    edited
}

fn register_limit(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = line.split_once(MARKER)?;
    rest.split(['[', ';', ' ']).next()?.split_once('_')
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_limit_goes_to_its_own_kernel_alone() {
        let marker = ".visible .global .align 1 .b8 slabheap_max_registers_32_a_b[1];\n";
        let other = ".visible .entry a_b_c()\n{\n\tret;\n}\n";
        let head = ".visible .entry a_b(\n\t.param .u64 a_b_param_0\n)\n";
        let body = "{\n\t{\n\t}\n}\n";
        assert_eq!(
            super::apply_register_limits(&[marker, other, head, body, other].concat()),
            [other, head, ".maxnreg 32\n", body, other].concat()
        );
    }
}
