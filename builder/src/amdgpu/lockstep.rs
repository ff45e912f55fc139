//! Edits to optimised IR that decide which of a wave's lanes go first.
//!
//! Lanes that part take turns, and each side runs only up to where the two meet again. A side that
//! never comes back, or that leaves a loop, meets the other only after the function or the loop. So
//! it may run last, when the other has passed a barrier without it or is waiting for it. An edge
//! that is never taken brings the meeting forward.

use std::collections::BTreeSet;

use super::flow::{Block, Function, edit_functions, rename, targets};

const UNREACHABLE: &str = "unreachable";

/// Makes every edit. `ir` must not be optimised afterwards, which would undo them.
pub fn order_lanes(ir: &str) -> String {
    let edited = edit_functions(ir, |function| {
        release_locks_within_their_loops(function);
        fail_before_going_on(function);
    });
    // The back end would cut the new edges from calls that it knows not to return. A group of
    // attributes cannot be empty, and nothing unwinds.
    let lines = edited.lines().map(|line| match line {
        _ if line.starts_with("attributes ") => line.replace("noreturn", "nounwind") + "\n",
        _ => format!("{line}\n"),
    });
    lines.collect()
}

/// Gives each branch into a panic or an exit a copy of that code, which seems to come back.
fn fail_before_going_on(function: &mut Function) {
    let blocks = &function.0;
    let returns = blocks.iter().filter(|b| b.terminator.starts_with("ret "));
    let returning = function.reaching(returns.map(|block| block.label.as_str()));
    let dead_ends = blocks.iter().filter(|b| !returning.contains(&b.label));
    let dead_ends = Function(dead_ends.cloned().collect());
    // A block that does nothing first stands for a case that cannot happen.
    let failing: BTreeSet<_> = (dead_ends.0.iter())
        .filter(|block| !block.body.is_empty() || !block.terminator.starts_with(UNREACHABLE))
        .map(|block| block.label.clone())
        .collect();
    if returning.is_empty() || failing.is_empty() {
        return;
    }

    let fails = |label: &&str| failing.contains(*label);
    for index in 0..blocks.len() {
        let branch = &function.0[index];
        if fails(&branch.label.as_str()) || !branch.successors().any(|to| fails(&to)) {
            continue;
        }
        let (branch, meeting) = (branch.clone(), format!("survivors.{}", branch.label));
        let region = dead_ends.reached_from(branch.successors().filter(fails));
        let originals = dead_ends.0.iter().filter(|b| region.contains(&b.label));
        let copies = copy_for(&branch.label, &Vec::from_iter(originals), &meeting);
        let detour = rename(&branch.terminator, "label %", |to| match fails(&to) {
            true => copy_name(&branch.label, to),
            false => meeting.clone(),
        });
        function.split(index, detour, &meeting).terminator = without(&branch.terminator, &failing);
        function.0.extend(copies);
    }
    function.0.retain(|block| !failing.contains(&block.label));
    function.0.push(Block::new("never", UNREACHABLE));
}

fn copy_name(branch: &str, name: &str) -> String {
    format!("from.{branch}.{name}")
}

/// A copy of `region`, which has no way out, that only `branch` enters and that ends at `meeting`.
fn copy_for(branch: &str, region: &[&Block], meeting: &str) -> Vec<Block> {
    let own: BTreeSet<_> = region.iter().flat_map(|b| b.definitions()).collect();
    let copy_line = |line: &String| {
        let line = rename(line, "%", |name| match own.contains(name) {
            true => copy_name(branch, name),
            false => name.into(),
        });
        // The intrinsic cannot be made to look as if it returns.
        line.replace("@llvm.amdgcn.endpgm(", r#"asm sideeffect "s_endpgm", ""("#)
    };
    let copies = region.iter().map(|&block| {
        let mut block = block.clone();
        block.edit_phis(|pairs| pairs.retain(|(_, from)| from == branch || own.contains(&**from)));
        Block {
            label: copy_name(branch, &block.label),
            body: block.body.iter().map(copy_line).collect(),
            terminator: match block.terminator.starts_with(UNREACHABLE) {
                true => format!("br label %{meeting}"),
                false => copy_line(&block.terminator),
            },
        }
    });
    copies.collect()
}

/// A branch or a switch, for lanes that are known not to go to the `dropped` labels.
fn without(terminator: &str, dropped: &BTreeSet<String>) -> String {
    let Some((head, cases)) = terminator.split_once('\n') else {
        let kept = targets(terminator).filter(|to| !dropped.contains(*to));
        return format!("br label %{}", String::from_iter(kept));
    };
    let head = rename(head, "label %", |default| match dropped.contains(default) {
        true => "never".into(),
        false => default.into(),
    });
    let cases = cases.lines();
    let kept = cases.filter(|case| !targets(case).any(|to| dropped.contains(to)));
    // Weights follow the bracket, one for each case that there was.
    let kept = kept.take_while(|case| !case.starts_with(']'));
    format!("{head}\n{}\n]", Vec::from_iter(kept).join("\n"))
}

/// Finds each block that only the winner of a compare-exchange runs, and that stores to the same
/// atomic. That is how foldhash, hashbrown's default hasher, sets its seed. The block is made to
/// look as if it tries again, so the losers wait for it before they do.
fn release_locks_within_their_loops(function: &mut Function) {
    for index in 0..function.0.len() {
        let Some(attempt) = attempt_released_by(function, &function.0[index]) else {
            continue;
        };
        let (release, again) = (function.0[index].label.clone(), &function.0[attempt].label);
        let (zero, never) = (format!("%zero.{release}"), format!("%never.{release}"));
        let released = format!("released.{release}");
        let retry = format!("br i1 {never}, label %{again}, label %{released}");
        function.split(index, retry, &released);
        function.0[index].body.extend([
            // Being convergent, it also keeps LLVM from giving the losers a loop of their own.
            format!(r#"{zero} = call i32 asm sideeffect "s_mov_b32 $0, 0", "=s"() convergent"#),
            format!("{never} = icmp ne i32 {zero}, 0"),
        ]);
        function.0[attempt].edit_phis(|pairs| pairs.push(("poison".into(), release.clone())));
    }
}

/// The index of the one block that leads to `release`, if it is in a loop and takes a lock that
/// `release` gives up.
fn attempt_released_by(function: &Function, release: &Block) -> Option<usize> {
    // The heap's own atomics name a scope, and never wait within a wave.
    let mut stores = release
        .body
        .iter()
        .filter(|line| !line.contains("syncscope"));
    let store = stores.rfind(|line| line.starts_with("store atomic "))?;
    // As in `store atomic i8 2, ptr %lock release, align 1`.
    let (_, address_and_order) = store.split_once(", align")?.0.split_once(", ")?;
    let lock = format!("{},", address_and_order.rsplit_once(' ')?.0);

    let mut entries = function.edges().filter(|&(_, to)| to == release.label);
    let (only, _) = entries.next().filter(|_| entries.next().is_none())?;
    let index = function.0.iter().position(|block| block.label == only)?;
    let attempt = &function.0[index];
    let takes = |line: &String| line.contains("= cmpxchg ") && line.contains(&lock);
    (attempt.body.iter().any(takes) && function.reached_from(attempt.successors()).contains(only))
        .then_some(index)
}

#[cfg(test)]
mod tests {
    use super::order_lanes;

    fn ordered(blocks: &str) -> String {
        order_lanes(&format!(
            "\ndefine void @f(i32 %0, ptr %1) {{\n{blocks}\n}}"
        ))
    }

    #[test]
    fn each_branch_gets_its_own_copy_of_a_shared_panic() {
        let ir = ordered(
            "  switch i32 %0, label %6 [\n    i32 0, label %3\n    i32 1, label %5\n  ], !prof !1

3:\n  %4 = load i1, ptr %1\n  br i1 %4, label %6, label %5

5:\n  ret void

6:\n  %7 = phi i32 [ 8, %2 ], [ 9, %3 ]\n  call void @panic(i32 %7)\n  unreachable",
        );
        for part in [
            "2:\nswitch i32 %0, label %from.2.6 [\ni32 0, label %survivors.2\n",
            "survivors.2:\nswitch i32 %0, label %never [\ni32 0, label %3\ni32 1, label %5\n]\n",
            "%from.2.7 = phi i32 [ 8, %2 ]\ncall void @panic(i32 %from.2.7)\nbr label %survivors.2",
            "br i1 %4, label %from.3.6, label %survivors.3\n",
            "%from.3.7 = phi i32 [ 9, %3 ]\ncall void @panic(i32 %from.3.7)\nbr label %survivors.3",
            "survivors.3:\nbr label %5\n",
        ] {
            assert!(ir.contains(part), "no {part} in {ir}");
        }
        assert!(!ir.contains("\n6:"), "{ir}");
    }

    #[test]
    fn only_a_lock_that_is_waited_for_is_given_a_way_back() {
        for (loser, waits) in [("%3", true), ("%7", false)] {
            let ir = ordered(&format!(
                "  br label %3

3:\n  %4 = cmpxchg ptr %1, i8 0, i8 1 acquire acquire, align 1
  %5 = extractvalue {{ i8, i1 }} %4, 1\n  br i1 %5, label %6, label {loser}

6:\n  store atomic i8 2, ptr %1 seq_cst, align 1, !alias.scope !1\n  br label %7

7:\n  ret void"
            ));
            assert_eq!(ir.contains("label %3, label %released.6"), waits, "{ir}");
        }
    }
}
