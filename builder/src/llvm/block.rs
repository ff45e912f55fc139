//! Basic blocks, and making new instructions.

use std::ptr::null_mut;

use super::api::{Ref, llvm};
use super::{Value, list};

/// A basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(pub(super) Ref);

/// Calls `build` with a builder that it must position.
fn with_builder(context: Ref, build: impl FnOnce(Ref) -> Ref) -> Value {
    let builder = llvm!(CreateBuilderInContext(context));
    let built = build(builder);
    llvm!(DisposeBuilder(builder));
    Value(built)
}

impl Value {
    /// Gives `builder` this function's first line if it has none. With line tables, a call needs one.
    fn locate(self, builder: Ref) {
        let scope = llvm!(GetSubprogram(self.0));
        if !scope.is_null() && llvm!(GetCurrentDebugLocation2(builder)).is_null() {
            let (context, line) = (self.context(), llvm!(DISubprogramGetLine(scope)));
            let place = llvm!(DIBuilderCreateDebugLocation(
                context,
                line,
                0,
                scope,
                null_mut()
            ));
            llvm!(SetCurrentDebugLocation2(builder, place));
        }
    }

    /// Puts a call of `function` before this instruction.
    pub fn call_before(self, function: Self, arguments: &[Self]) -> Self {
        with_builder(self.context(), |builder| {
            let (first, count) = (arguments.as_ptr().cast(), arguments.len() as u32);
            let signature = function.content_type().0;
            llvm!(PositionBuilderBefore(builder, self.0));
            self.block().function().locate(builder);
            llvm!(BuildCall2(
                builder,
                signature,
                function.0,
                first,
                count,
                c"".as_ptr()
            ))
        })
    }
}

impl Block {
    /// As the operand of a branch.
    pub fn as_value(self) -> Value {
        Value(llvm!(BasicBlockAsValue(self.0)))
    }

    pub fn function(self) -> Value {
        Value(llvm!(GetBasicBlockParent(self.0)))
    }

    pub fn instructions(self) -> impl Iterator<Item = Value> {
        let first = llvm!(GetFirstInstruction(self.0));
        list(first, |it| llvm!(GetNextInstruction(it))).map(Value)
    }

    pub fn terminator(self) -> Value {
        Value(llvm!(GetBasicBlockTerminator(self.0)))
    }

    /// One for each edge, so a `switch` can give a block twice.
    pub fn successors(self) -> Vec<Self> {
        let terminator = self.terminator().0;
        let count = llvm!(GetNumSuccessors(terminator));
        Vec::from_iter((0..count).map(|index| Self(llvm!(GetSuccessor(terminator, index)))))
    }

    /// Sends each edge to what `target` makes of its end. No phi is changed.
    pub fn redirect(self, mut target: impl FnMut(Self) -> Self) {
        for (index, old) in (0..).zip(self.successors()) {
            llvm!(SetSuccessor(self.terminator().0, index, target(old).0));
        }
    }

    fn append(self, build: impl FnOnce(Ref) -> Ref) -> Value {
        with_builder(self.as_value().context(), |builder| {
            llvm!(PositionBuilderAtEnd(builder, self.0));
            build(builder)
        })
    }

    /// Appends a copy of `instruction`, with the same operands.
    pub fn append_copy(self, instruction: Value) -> Value {
        self.append(|builder| {
            let copy = llvm!(InstructionClone(instruction.0));
            llvm!(InsertIntoBuilder(builder, copy));
            copy
        })
    }

    /// Moves `instructions` to the end of this block.
    fn take(self, instructions: impl Iterator<Item = Value>) {
        for moved in instructions {
            llvm!(InstructionRemoveFromParent(moved.0));
            self.append(|builder| {
                llvm!(InsertIntoBuilder(builder, moved.0));
                moved.0
            });
        }
    }

    /// Moves all that follows `instruction` to a new block, which this one then branches to.
    pub fn split_after(self, instruction: Value) {
        let rest = self.function().append_block();
        rest.take(
            self.instructions()
                .skip_while(|&it| it != instruction)
                .skip(1),
        );
        self.append_branch(rest);
    }

    /// Moves all but the terminator to a new block before this one, so later phis need no change.
    pub fn split_before_terminator(self) {
        let (head, terminator) = (self.function().append_block(), self.terminator());
        llvm!(MoveBasicBlockBefore(head.0, self.0));
        for branch in self.as_value().users() {
            branch
                .block()
                .redirect(|to| if to == self { head } else { to });
        }
        head.take(self.instructions().filter(|&it| it != terminator));
        head.append_branch(self);
    }

    pub fn append_branch(self, to: Self) {
        self.append(|builder| llvm!(BuildBr(builder, to.0)));
    }

    pub fn append_unreachable(self) {
        self.append(|builder| llvm!(BuildUnreachable(builder)));
    }

    /// Makes an empty block pass each of `routes` on: lanes come from its first block and go to its
    /// second. Each has a constant of its own, and there is at least one.
    pub fn append_routes(self, routes: &[(Self, Self, Value)]) {
        self.append(|builder| {
            let (_, default, constant) = routes[0];
            let phi = llvm!(BuildPhi(builder, constant.type_of().0, c"".as_ptr()));
            let switch = llvm!(BuildSwitch(builder, phi, default.0, routes.len() as u32));
            for (from, _, constant) in routes {
                llvm!(AddIncoming(phi, &constant.0, &from.0, 1));
            }
            for (_, to, constant) in &routes[1..] {
                llvm!(AddCase(switch, constant.0, to.0));
            }
            switch
        });
    }
}
