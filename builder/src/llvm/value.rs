//! Functions, variables, instructions and their types.

use std::ffi::{c_int, c_uint};
use std::fmt;
use std::ptr::null_mut;

use super::api::{self, Ref, llvm};
use super::module::run_passes;
use super::{Block, bytes, list, message};
use crate::Result;

/// Where a function's own attributes are, beside those of its parameters.
const FUNCTION_INDEX: c_uint = c_uint::MAX;
const PTX_KERNEL: c_uint = 71;
const AMDGPU_KERNEL: c_uint = 91;
const SYSTEM_SCOPE: c_uint = 1;

/// A function, a variable, a constant, an argument or an instruction.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(super) Ref);

/// A type. It prints as IR spells it.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(pub(super) Ref);

/// Defines an enum of those of LLVM's numbers that the passes tell apart.
macro_rules! numbers {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant = $number,)* Other = -1 }

        impl From<c_int> for $name {
            fn from(number: c_int) -> Self {
                match number { $($number => Self::$variant,)* _ => Self::Other }
            }
        }
    };
}

numbers! {
    /// What sort of thing a value is.
    Kind { Function = 5, Variable = 8, Assembly = 24, Instruction = 25 }
}
numbers! {
    /// What an instruction does.
    Opcode {
        Return = 1, Unreachable = 7, FAdd = 9, FSub = 11, FMul = 13, SDiv = 15, FDiv = 16, FRem = 19,
        Alloca = 26, Load = 27, Store = 28, GetElementPtr = 29, FpToUi = 33, FpToSi = 34, UiToFp = 35, SiToFp = 36,
        FpTrunc = 37, FpExt = 38, PtrToInt = 39, FCmp = 43, Phi = 44, Call = 45, Fence = 55, CmpXchg = 56, AtomicRmw = 57,
        AddrSpaceCast = 60, FNeg = 66,
    }
}
numbers! {
    /// Who can see a function or a variable.
    Linkage { External = 0, LinkOnce = 3, Internal = 8, Private = 9 }
}
numbers! {
    /// The ordering of an atomic access.
    Ordering { Unordered = 1, Relaxed = 2, Acquire = 4, Release = 5, AcqRel = 6, SeqCst = 7 }
}

impl Ordering {
    pub fn of(acquires: bool, releases: bool) -> Self {
        match (acquires, releases) {
            (false, false) => Self::Relaxed,
            (true, false) => Self::Acquire,
            (false, true) => Self::Release,
            (true, true) => Self::AcqRel,
        }
    }

    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcqRel | Self::SeqCst)
    }
}

impl fmt::Display for Ordering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unordered | Self::Relaxed => "monotonic",
            Self::Acquire => "acquire",
            Self::Release => "release",
            Self::AcqRel => "acq_rel",
            Self::SeqCst | Self::Other => "seq_cst",
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&message(llvm!(PrintTypeToString(self.0))))
    }
}

impl Type {
    /// The width of an integer, or of a vector's integers.
    pub fn integer_bits(self) -> Option<u32> {
        let name = self.to_string();
        let element = name.trim_end_matches('>').rsplit(' ').next()?;
        element.strip_prefix('i')?.parse().ok()
    }

    pub fn is_vector(self) -> bool {
        self.to_string().starts_with('<')
    }
}

/// Any value.
impl Value {
    pub fn kind(self) -> Kind {
        llvm!(GetValueKind(self.0)).into()
    }

    pub fn name(self) -> String {
        String::from_utf8_lossy(&bytes(|len| llvm!(GetValueName2(self.0, len)))).into()
    }

    pub fn set_name(self, name: &str) {
        llvm!(SetValueName2(self.0, name.as_ptr(), name.len()));
    }

    pub fn type_of(self) -> Type {
        Type(llvm!(TypeOf(self.0)))
    }

    pub fn is_constant(self) -> bool {
        llvm!(IsConstant(self.0)) != 0
    }

    pub fn users(self) -> impl Iterator<Item = Self> {
        let uses = list(llvm!(GetFirstUse(self.0)), |it| llvm!(GetNextUse(it)));
        uses.map(|it| Self(llvm!(GetUser(it))))
    }

    pub fn replace_with(self, new: Self) {
        llvm!(ReplaceAllUsesWith(self.0, new.0));
    }

    /// `Other` for anything but an instruction.
    pub fn opcode(self) -> Opcode {
        llvm!(GetInstructionOpcode(self.0)).into()
    }

    /// Of a pointer.
    pub fn address_space(self) -> u32 {
        llvm!(GetPointerAddressSpace(self.type_of().0))
    }

    /// Of an integer constant.
    pub fn number(self) -> u64 {
        llvm!(ConstIntGetZExtValue(self.0))
    }

    pub(super) fn context(self) -> Ref {
        llvm!(GetTypeContext(self.type_of().0))
    }
}

/// A function or a variable.
impl Value {
    pub fn is_declaration(self) -> bool {
        llvm!(IsDeclaration(self.0)) != 0
    }

    pub fn has_linkage(self, linkage: Linkage) -> bool {
        linkage == llvm!(GetLinkage(self.0)).into()
    }

    pub fn is_exported(self) -> bool {
        !self.has_linkage(Linkage::Internal) && !self.has_linkage(Linkage::Private)
    }

    pub fn set_linkage(self, linkage: Linkage) {
        llvm!(SetLinkage(self.0, linkage as c_int));
    }

    /// A function's signature, or the type of what a variable holds.
    pub fn content_type(self) -> Type {
        Type(llvm!(GlobalGetValueType(self.0)))
    }

    /// What a variable holds at first.
    pub fn initializer(self) -> Option<Self> {
        let constant = llvm!(GetInitializer(self.0));
        (!constant.is_null()).then_some(Self(constant))
    }

    /// Those of an initializer that is one array of bytes, not all zero.
    pub fn as_bytes(self) -> Option<Vec<u8>> {
        const DATA_ARRAY: c_int = 16;
        (llvm!(GetValueKind(self.0)) == DATA_ARRAY)
            .then(|| bytes(|len| llvm!(GetAsString(self.0, len))))
    }
}

/// A function.
impl Value {
    pub fn is_intrinsic(self) -> bool {
        llvm!(GetIntrinsicID(self.0)) != 0
    }

    pub fn is_kernel(self) -> bool {
        matches!(
            llvm!(GetFunctionCallConv(self.0)),
            PTX_KERNEL | AMDGPU_KERNEL
        )
    }

    pub fn parameters(self) -> impl Iterator<Item = Self> {
        list(llvm!(GetFirstParam(self.0)), |it| llvm!(GetNextParam(it))).map(Self)
    }

    /// The entry first.
    pub fn blocks(self) -> impl Iterator<Item = Block> {
        let first = llvm!(GetFirstBasicBlock(self.0));
        list(first, |it| llvm!(GetNextBasicBlock(it))).map(Block)
    }

    pub fn instructions(self) -> impl Iterator<Item = Self> {
        self.blocks().flat_map(Block::instructions)
    }

    pub fn append_block(self) -> Block {
        Block(llvm!(AppendBasicBlockInContext(
            self.context(),
            self.0,
            c"".as_ptr()
        )))
    }

    /// Runs function passes, written as for `opt -passes`.
    pub fn run(self, passes: &str) -> Result<()> {
        run_passes(api::api().RunPassesOnFunction, self.0, null_mut(), passes)
    }

    /// Has the next inliner inline it, wherever it can.
    pub fn inline_always(self) {
        self.remove_flag("noinline");
        let flag = llvm!(CreateEnumAttribute(self.context(), flag("alwaysinline"), 0));
        llvm!(AddAttributeAtIndex(self.0, FUNCTION_INDEX, flag));
    }

    /// Removes one of LLVM's own attributes from a function or a call.
    pub fn remove_flag(self, name: &str) {
        match self.kind() {
            Kind::Function => llvm!(RemoveEnumAttributeAtIndex(
                self.0,
                FUNCTION_INDEX,
                flag(name)
            )),
            _ => llvm!(RemoveCallSiteEnumAttribute(
                self.0,
                FUNCTION_INDEX,
                flag(name)
            )),
        }
    }

    /// Sets an attribute of the quoted kind.
    pub fn set_attribute(self, key: &str, value: &str) {
        let attribute = llvm!(CreateStringAttribute(
            self.context(),
            key.as_ptr(),
            key.len() as c_uint,
            value.as_ptr(),
            value.len() as c_uint
        ));
        llvm!(AddAttributeAtIndex(self.0, FUNCTION_INDEX, attribute));
    }

    /// Removes the attributes of the quoted kind whose keys start with `prefix`.
    pub fn remove_attributes(self, prefix: &str) {
        let count = llvm!(GetAttributeCountAtIndex(self.0, FUNCTION_INDEX));
        let mut attributes = vec![null_mut(); count as usize];
        llvm!(GetAttributesAtIndex(
            self.0,
            FUNCTION_INDEX,
            attributes.as_mut_ptr()
        ));
        attributes.retain(|&it| llvm!(IsStringAttribute(it)) != 0);
        for attribute in attributes {
            let mut len = 0;
            let key = llvm!(GetStringAttributeKind(attribute, &mut len));
            // SAFETY: LLVM has just given this range, and its context keeps every attribute.
            if unsafe { std::slice::from_raw_parts(key, len as usize) }
                .starts_with(prefix.as_bytes())
            {
                llvm!(RemoveStringAttributeAtIndex(
                    self.0,
                    FUNCTION_INDEX,
                    key,
                    len
                ));
            }
        }
    }
}

fn flag(name: &str) -> c_uint {
    llvm!(GetEnumAttributeKindForName(name.as_ptr(), name.len()))
}

/// An instruction.
impl Value {
    /// Also of a constant. Those of a call end with what it calls.
    pub fn operands(self) -> Vec<Self> {
        let count = llvm!(GetNumOperands(self.0)) as c_uint;
        Vec::from_iter((0..count).map(|index| Self(llvm!(GetOperand(self.0, index)))))
    }

    pub fn set_operand(self, index: usize, operand: Self) {
        llvm!(SetOperand(self.0, index as c_uint, operand.0));
    }

    /// Its operands, without what a call calls.
    pub fn arguments(self) -> Vec<Self> {
        let mut operands = self.operands();
        operands.pop_if(|_| self.opcode() == Opcode::Call);
        operands
    }

    /// The function, the pointer or the assembly that it calls, if it is a call.
    pub fn callee(self) -> Option<Self> {
        (self.opcode() == Opcode::Call).then(|| self.operands().pop())?
    }

    /// The function that it calls by name.
    pub fn called_function(self) -> Option<Self> {
        self.callee().filter(|it| it.kind() == Kind::Function)
    }

    /// The signature by which a call calls.
    pub fn called_type(self) -> Type {
        Type(llvm!(GetCalledFunctionType(self.0)))
    }

    pub fn block(self) -> Block {
        Block(llvm!(GetInstructionParent(self.0)))
    }

    /// Of an `alloca`.
    pub fn allocated_type(self) -> Type {
        Type(llvm!(GetAllocatedType(self.0)))
    }

    /// Of an `alloca` or an access.
    pub fn align(self) -> u32 {
        llvm!(GetAlignment(self.0))
    }

    /// That of an atomic access or a fence. A compare-exchange gives its ordering on success.
    pub fn ordering(self) -> Option<Ordering> {
        let number = match self.opcode() {
            Opcode::CmpXchg => llvm!(GetCmpXchgSuccessOrdering(self.0)),
            Opcode::Load | Opcode::Store | Opcode::AtomicRmw | Opcode::Fence => {
                llvm!(GetOrdering(self.0))
            }
            _ => 0,
        };
        (number != 0).then(|| number.into())
    }

    /// Of a compare-exchange.
    pub fn failure_ordering(self) -> Ordering {
        llvm!(GetCmpXchgFailureOrdering(self.0)).into()
    }

    /// Whether it is an atomic access or a fence that names no scope, as `core`'s do.
    pub fn has_system_scope(self) -> bool {
        self.ordering().is_some() && llvm!(GetAtomicSyncScopeID(self.0)) == SYSTEM_SCOPE
    }

    /// The address of an access.
    pub fn address(self) -> Self {
        self.operands()[usize::from(self.opcode() == Opcode::Store)]
    }

    /// The operation of an `atomicrmw`, as IR spells it, if `core` or the device crate has it.
    pub fn update(self) -> Option<&'static str> {
        let names = "xchg add sub and nand or xor max min umax umin fadd fsub fmax fmin";
        names
            .split(' ')
            .nth(llvm!(GetAtomicRMWBinOp(self.0)) as usize)
    }

    pub fn erase(self) {
        llvm!(InstructionEraseFromParent(self.0));
    }
}
