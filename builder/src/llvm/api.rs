//! LLVM's C interface, in the library that comes with the device toolchain.
//!
//! The signatures and numbers are those of `llvm-c` in LLVM 23, which the toolchain's release fixes.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;

/// Any of LLVM's objects.
pub type Ref = *mut c_void;
type Text = *const c_char;
type Bool = c_int;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            /// # Safety
            /// `path` is LLVM 23.
            unsafe fn open(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the caller's contract, and the library stays open beside its functions.
                unsafe {
                    let library = Library::new(path)?;
                    Ok(Self {
                        $($name: *library.get(concat!("LLVM", stringify!($name)))?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    ContextCreate() -> Ref;
    ContextDispose(Ref);
    ContextSetDiagnosticHandler(Ref, unsafe extern "C" fn(Ref, Ref), Ref);
    GetDiagInfoDescription(Ref) -> *mut c_char;
    DisposeMessage(*mut c_char);
    GetErrorMessage(Ref) -> *mut c_char;
    DisposeErrorMessage(*mut c_char);
    CreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Text) -> Ref;
    GetBufferStart(Ref) -> *const u8;
    GetBufferSize(Ref) -> usize;
    DisposeMemoryBuffer(Ref);

    ParseIRInContext2(Ref, Ref, *mut Ref, *mut *mut c_char) -> Bool;
    WriteBitcodeToMemoryBuffer(Ref) -> Ref;
    LinkModules2(Ref, Ref) -> Bool;
    VerifyModule(Ref, c_int, *mut *mut c_char) -> Bool;
    GetDataLayoutStr(Ref) -> Text;
    GetTarget(Ref) -> Text;
    GetModuleDataLayout(Ref) -> Ref;
    GetModuleInlineAsm(Ref, *mut usize) -> *const u8;
    InitializeNVPTXTargetInfo();
    InitializeNVPTXTarget();
    InitializeNVPTXTargetMC();
    InitializeAMDGPUTargetInfo();
    InitializeAMDGPUTarget();
    InitializeAMDGPUTargetMC();
    GetTargetFromTriple(Text, *mut Ref, *mut *mut c_char) -> Bool;
    CreateTargetMachineOptions() -> Ref;
    DisposeTargetMachineOptions(Ref);
    CreateTargetMachineWithOptions(Ref, Text, Ref) -> Ref;
    DisposeTargetMachine(Ref);
    CreatePassBuilderOptions() -> Ref;
    DisposePassBuilderOptions(Ref);
    RunPasses(Ref, Text, Ref, Ref) -> Ref;
    RunPassesOnFunction(Ref, Text, Ref, Ref) -> Ref;

    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    GetNamedFunctionWithLength(Ref, *const u8, usize) -> Ref;
    AddFunction(Ref, Text, Ref) -> Ref;
    AddGlobalInAddressSpace(Ref, Ref, Text, c_uint) -> Ref;
    IsDeclaration(Ref) -> Bool;
    GetLinkage(Ref) -> c_int;
    SetLinkage(Ref, c_int);
    GetInitializer(Ref) -> Ref;
    GetAsString(Ref, *mut usize) -> *const u8;
    GlobalGetValueType(Ref) -> Ref;
    GetFirstParam(Ref) -> Ref;
    GetNextParam(Ref) -> Ref;
    GetIntrinsicID(Ref) -> c_uint;
    GetFunctionCallConv(Ref) -> c_uint;

    GetEnumAttributeKindForName(*const u8, usize) -> c_uint;
    CreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    CreateStringAttribute(Ref, *const u8, c_uint, *const u8, c_uint) -> Ref;
    AddAttributeAtIndex(Ref, c_uint, Ref);
    RemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);
    RemoveStringAttributeAtIndex(Ref, c_uint, *const u8, c_uint);
    RemoveCallSiteEnumAttribute(Ref, c_uint, c_uint);
    GetAttributeCountAtIndex(Ref, c_uint) -> c_uint;
    GetAttributesAtIndex(Ref, c_uint, *mut Ref);
    IsStringAttribute(Ref) -> Bool;
    GetStringAttributeKind(Ref, *mut c_uint) -> *const u8;

    TypeOf(Ref) -> Ref;
    GetTypeContext(Ref) -> Ref;
    PrintTypeToString(Ref) -> *mut c_char;
    FunctionType(Ref, *const Ref, c_uint, Bool) -> Ref;
    VoidTypeInContext(Ref) -> Ref;
    Int32TypeInContext(Ref) -> Ref;
    GetPointerAddressSpace(Ref) -> c_uint;
    ABISizeOfType(Ref, Ref) -> u64;
    ConstInt(Ref, u64, Bool) -> Ref;
    ConstIntGetZExtValue(Ref) -> u64;

    GetValueName2(Ref, *mut usize) -> *const u8;
    SetValueName2(Ref, *const u8, usize);
    GetValueKind(Ref) -> c_int;
    IsConstant(Ref) -> Bool;
    GetNumOperands(Ref) -> c_int;
    GetOperand(Ref, c_uint) -> Ref;
    SetOperand(Ref, c_uint, Ref);
    GetFirstUse(Ref) -> Ref;
    GetNextUse(Ref) -> Ref;
    GetUser(Ref) -> Ref;
    ReplaceAllUsesWith(Ref, Ref);

    GetFirstBasicBlock(Ref) -> Ref;
    GetNextBasicBlock(Ref) -> Ref;
    GetBasicBlockParent(Ref) -> Ref;
    GetBasicBlockTerminator(Ref) -> Ref;
    BasicBlockAsValue(Ref) -> Ref;
    AppendBasicBlockInContext(Ref, Ref, Text) -> Ref;
    GetFirstInstruction(Ref) -> Ref;
    GetNextInstruction(Ref) -> Ref;
    GetInstructionParent(Ref) -> Ref;
    GetInstructionOpcode(Ref) -> c_int;
    InstructionClone(Ref) -> Ref;
    InstructionRemoveFromParent(Ref);
    MoveBasicBlockBefore(Ref, Ref);
    InstructionEraseFromParent(Ref);
    GetNumSuccessors(Ref) -> c_uint;
    GetSuccessor(Ref, c_uint) -> Ref;
    SetSuccessor(Ref, c_uint, Ref);
    GetCalledFunctionType(Ref) -> Ref;
    GetAllocatedType(Ref) -> Ref;
    GetAlignment(Ref) -> c_uint;
    GetOrdering(Ref) -> c_int;
    GetCmpXchgSuccessOrdering(Ref) -> c_int;
    GetCmpXchgFailureOrdering(Ref) -> c_int;
    GetAtomicRMWBinOp(Ref) -> c_int;
    GetAtomicSyncScopeID(Ref) -> c_uint;

    GetSubprogram(Ref) -> Ref;
    DISubprogramGetLine(Ref) -> c_uint;
    DIBuilderCreateDebugLocation(Ref, c_uint, c_uint, Ref, Ref) -> Ref;
    GetCurrentDebugLocation2(Ref) -> Ref;
    SetCurrentDebugLocation2(Ref, Ref);

    CreateBuilderInContext(Ref) -> Ref;
    DisposeBuilder(Ref);
    PositionBuilderBefore(Ref, Ref);
    PositionBuilderAtEnd(Ref, Ref);
    InsertIntoBuilder(Ref, Ref);
    BuildCall2(Ref, Ref, Ref, *const Ref, c_uint, Text) -> Ref;
    BuildBr(Ref, Ref) -> Ref;
    BuildUnreachable(Ref) -> Ref;
    BuildSwitch(Ref, Ref, Ref, c_uint) -> Ref;
    AddCase(Ref, Ref, Ref);
    BuildPhi(Ref, Ref, Text) -> Ref;
    AddIncoming(Ref, *const Ref, *const Ref, c_uint);
}

static API: OnceLock<Api> = OnceLock::new();

/// Opens the library, unless one is open.
///
/// # Safety
/// `path` is LLVM 23.
pub unsafe fn open(path: &Path) -> Result<(), libloading::Error> {
    if API.get().is_none() {
        // SAFETY: the caller's contract.
        let api = unsafe { Api::open(path) }?;
        API.get_or_init(|| {
            // SAFETY: these have no preconditions, and no other thread can call them meanwhile.
            unsafe {
                (api.InitializeNVPTXTargetInfo)();
                (api.InitializeNVPTXTarget)();
                (api.InitializeNVPTXTargetMC)();
                (api.InitializeAMDGPUTargetInfo)();
                (api.InitializeAMDGPUTarget)();
                (api.InitializeAMDGPUTargetMC)();
            }
            api
        });
    }
    Ok(())
}

pub fn api() -> &'static Api {
    API.get().expect("a module has opened LLVM")
}

/// Calls one of the functions, under the [module's](super) rules for handles.
macro_rules! llvm {
    ($name:ident($($argument:expr),*)) => {{
        let function = $crate::llvm::api::api().$name;
        // SAFETY: each handle is alive, and of the kind that the wrapper's documentation asks for.
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        unsafe {
            function($($argument),*)
        }
    }};
}
pub(super) use llvm;
